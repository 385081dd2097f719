// The roofline, and the bars of the layers that take the most time.

const MOST_POINTS = 2000;
const MOST_BARS = 13;
const MARGIN = { left: 50, right: 10, top: 12, bottom: 38 };

function legend(layers) {
  const series = new Map(
    layers.filter((layer) => layer.op).map((layer) => [layer.op, layer.series]),
  );
  return html(
    "div",
    { class: "legend" },
    [...series]
      .sort((a, b) => a[1] - b[1])
      .map(([op, number]) => html("span", { class: "key", style: tint(number) }, op)),
  );
}

function logScale(low, high, from, to) {
  const [first, last] = [Math.log10(low), Math.log10(high)];
  const scale = (value) => from + ((Math.log10(value) - first) / (last - first)) * (to - from);
  const decade = Math.abs(to - from) / (last - first);
  const steps = decade > 100 ? [1, 2, 5] : [1];
  scale.ticks = [];
  for (let power = Math.floor(first); power <= last; power += Math.ceil(40 / decade)) {
    scale.ticks.push(
      ...steps
        .map((step) => Number(`${step}e${power}`))
        .filter((tick) => tick >= low && tick <= high),
    );
  }
  return scale;
}

// `layers` come with the largest share first, which is drawn first and so hides nothing.
function drawRoofline(device, layers, chosen, choose) {
  const holder = byId("roofline");
  const placed = layers.filter(
    (layer) => layer.time && layer.peaks && layer.neededFlop && layer.neededBytes,
  );
  const points = placed
    .slice(0, MOST_POINTS)
    .map((layer) => ({
      layer,
      intensity: layer.neededFlop / layer.neededBytes,
      rate: layer.neededFlop / layer.time / 1e6,
    }));
  byId("roofline-caption").textContent = !points.length
    ? "No result names a problem with arithmetic and a time."
    : `Each ${device.estimated ? "ring is an estimate" : "dot is the best instance"} for one problem, with an area that follows its share of the time.` +
      (placed.length > points.length ? ` These are the ${whole(MOST_POINTS)} largest.` : "");
  if (!points.length) return holder.replaceChildren();

  const gbps = points[0].layer.peaks[1];
  const roofs = new Map();
  for (const { layer } of points)
    roofs.set(layer.peaks[0], (roofs.get(layer.peaks[0]) ?? new Set()).add(layer.type));
  const ridge = (tflops) => (1e3 * tflops) / gbps;
  const across = [...points.map((point) => point.intensity), ...[...roofs.keys()].map(ridge)];
  const [least, most] = [Math.min(...across) / 2, Math.max(...across) * 5];
  const up = [...points.map((point) => point.rate), ...roofs.keys(), (least * gbps) / 1e3];
  const width = holder.clientWidth;
  const height = Math.min(340, Math.max(250, 0.7 * width));
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const x = logScale(least, most, MARGIN.left, right);
  const y = logScale(Math.min(...up) / 1.4, Math.max(...up) * 1.7, bottom, MARGIN.top);
  const label = (text, left, top, anchor, turn = 0) =>
    svg(
      "text",
      { transform: `translate(${left} ${top}) rotate(${turn})`, "text-anchor": anchor },
      text,
    );
  const tickName = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 1 })
    .format;

  const foot = y((least * gbps) / 1e3);
  const slope =
    (Math.atan2(y((least * gbps) / 100) - foot, x(least * 10) - x(least)) * 180) / Math.PI;
  const largest = points[0].layer.share;
  holder.replaceChildren(
    legend(placed),
    svg(
      "svg",
      {
        viewBox: `0 0 ${width} ${height}`,
        role: "img",
        class: device.estimated ? "estimated" : null,
        "aria-label": `Roofline of ${counted(points.length, "problem")}. The table of layers has the figures.`,
      },
      x.ticks.flatMap((tick) => [
        svg("path", { class: "grid", d: `M${x(tick)} ${MARGIN.top}V${bottom}` }),
        label(tickName(tick), x(tick), bottom + 15, "middle"),
      ]),
      y.ticks.flatMap((tick) => [
        svg("path", { class: "grid", d: `M${MARGIN.left} ${y(tick)}H${right}` }),
        label(tickName(tick), MARGIN.left - 6, y(tick) + 4, "end"),
      ]),
      label("FLOP per byte", (MARGIN.left + right) / 2, height - 4, "middle"),
      label(device.estimated ? "Estimated TFLOP/s" : "TFLOP/s", 12, bottom / 2, "middle", -90),
      [...roofs.keys()].map((tflops) =>
        svg("path", {
          class: "roof",
          d: `M${MARGIN.left} ${foot}L${x(ridge(tflops))} ${y(tflops)}H${right}`,
        }),
      ),
      points.map(({ layer, intensity, rate }) =>
        svg(
          "circle",
          {
            cx: x(intensity),
            cy: y(rate),
            r: Math.max(2.5, (points.length > 200 ? 6 : 10) * Math.sqrt(layer.share / largest)),
            class: layer === chosen ? "point chosen" : "point",
            style: tint(layer.series),
            onclick: () => choose(layer),
          },
          svg(
            "title",
            {},
            `${layer.name}, ${layer.op}\n${device.estimated ? "estimated " : ""}${duration(layer.time)}, ${percent(layer.floor / layer.time)} of the floor's speed`,
          ),
        ),
      ),
      label(`${whole(gbps)} GB/s`, MARGIN.left + 6, foot - 20, "start", slope),
      [...roofs].map(([tflops, types]) =>
        label(`${[...types].join(", ")}: ${figure(tflops)}`, right - 2, y(tflops) - 5, "end"),
      ),
    ),
  );
}

// The passes of one layer have one name, and share a bar.
function drawShares(device, layers) {
  const groups = new Map();
  for (const layer of layers.filter((each) => each.total)) {
    if (!groups.has(layer.name)) groups.set(layer.name, []);
    groups.get(layer.name).push(layer);
  }
  const bars = [...groups].map(([name, parts]) => ({
    name,
    parts,
    share: sum(parts, (part) => part.share),
  }));
  bars.sort((a, b) => b.share - a.share);
  const pieces = (parts) =>
    [...new Set(parts.map((part) => part.series))].sort().flatMap((series) => {
      const own = parts.filter((part) => part.series === series);
      const all = sum(own, (part) => part.share);
      const needed = sum(
        own,
        (part) => part.share * Math.min(1, (part.floor ?? part.time) / part.time),
      );
      const title = `${own[0].op} ${duration(sum(own, (part) => part.total))}`;
      const piece = (share, kind) =>
        html("i", {
          class: kind,
          title,
          style: { ...tint(series), width: percent(share / bars[0].share, 2) },
        });
      return [piece(needed, null), piece(all - needed, "above")];
    });
  byId("shares").replaceChildren(
    ...bars
      .slice(0, MOST_BARS)
      .map(({ name, parts, share }) =>
        html(
          "li",
          {},
          html("span", { title: name }, name),
          html("span", { class: "bar", "aria-hidden": "true" }, pieces(parts)),
          html("span", {}, percent(share, 1)),
        ),
      ),
  );
  const rest = bars.slice(MOST_BARS);
  byId("shares-caption").textContent =
    `Shares of the ${device.estimated ? "estimated " : ""}time of all calls.` +
    (layers.some((layer) => layer.floor)
      ? " The faint part of a bar is time above the floor: the most that a better kernel could save."
      : "") +
    (rest.length
      ? ` Not shown: ${counted(rest.length, "layer")} with ${percent(
          sum(rest, (bar) => bar.share),
          1,
        )}.`
      : "");
}
