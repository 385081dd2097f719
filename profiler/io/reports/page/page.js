// The page of one device: its headline, charts and tables.

const data = JSON.parse(byId("data").textContent);
const layerTable = new Table(byId("layers"), "problem", byId("layer-filter"));
const instanceTable = new Table(byId("instances"), "result", byId("instance-filter"));
const view = { device: null, layers: [], chosen: null, showsAll: false };

const ratio = (part, total) => (part && total ? part / total : null);
const isTried = (row) => data.usable.includes(row.status) || data.failed.includes(row.status);

function layersOf(device) {
  const ops = [...new Set(device.layers.map((layer) => layer.op))].sort();
  const total = sum(device.layers, (layer) => layer.count * layer.time);
  const layers = device.layers.map((given) => {
    const layer = {
      ...given,
      name: given.label || given.title,
      series: ops.indexOf(given.op),
      floor: null,
      bound: null,
    };
    layer.total = layer.time && layer.time * layer.count;
    layer.share = ratio(layer.total, total);
    if (layer.peaks) {
      const [compute, memory] = [
        layer.neededFlop / layer.peaks[0] / 1e6,
        layer.neededBytes / layer.peaks[1] / 1e3,
      ];
      [layer.floor, layer.bound] = compute > memory ? [compute, "compute"] : [memory, "memory"];
    }
    layer.rows = given.rows.map((cells, index) => resultOf(layer, cells, index));
    layer.best = layer.rows.find((row) => row.rank === 1) ?? null;
    layer.about = `${layer.label} ${layer.title} ${layer.op}`;
    layer.words = () =>
      [layer.about, layer.bound, layer.best?.uid, layer.best?.summary].join(" ").toLowerCase();
    return layer;
  });
  return layers.sort((a, b) => b.total - a.total);
}

function resultOf(
  layer,
  [instance, split, status, reason, time, spread, registers, spills, shared],
  index,
) {
  const [uid, summary, name] = data.instances[instance];
  const rank = data.usable.includes(status) ? index + 1 : null;
  const why = data.reasons[reason];
  const words = () => [layer.about, uid, summary, name, status, why].join(" ").toLowerCase();
  return {
    layer,
    rank,
    uid,
    summary,
    name,
    split,
    status,
    why,
    time,
    spread,
    registers,
    spills,
    shared,
    words,
  };
}

function drawHeadline() {
  const { device, layers } = view;
  const timed = layers.filter((layer) => layer.time);
  const total = (some) => sum(some, (layer) => layer.total);
  const among = (some) =>
    some.length < timed.length
      ? `, on ${whole(some.length)} of ${counted(timed.length, "problem")}`
      : "";
  const tile = (name, value, remark, kind = null) =>
    html(
      "div",
      {},
      html("dt", {}, name),
      html("dd", {}, html("b", {}, value), html("small", { class: kind }, remark)),
    );
  const tiles = [];
  if (timed.length) {
    const calls = counted(
      sum(timed, (layer) => layer.count),
      "call",
    );
    tiles.push(
      tile(
        device.estimated ? "Estimated time" : "Total time",
        duration(total(timed)),
        `${calls} of ${counted(timed.length, "problem")}`,
      ),
    );
  }
  const floored = timed.filter((layer) => layer.floor);
  if (floored.length) {
    const floor = sum(floored, (layer) => layer.floor * layer.count);
    tiles.push(
      tile(
        device.estimated ? "Estimated share of the floor's speed" : "Of the floor's speed",
        percent(floor / total(floored)),
        `the floor is ${duration(floor)}${among(floored)}`,
      ),
    );
  }
  for (const rival of ["peer", "baseline"]) {
    const raced = timed.filter((layer) => comparable(layer[rival]));
    if (!raced.length) continue;
    const theirs = sum(raced, (layer) => layer[rival].time * layer.count);
    const names = [...new Set(raced.map((layer) => layer[rival].name))].join(", ");
    tiles.push(
      tile(
        `Speed beside ${names}`,
        times(theirs / total(raced)),
        `which takes ${duration(theirs)}${among(raced)}`,
      ),
    );
  }
  const tried = layers.flatMap((layer) => layer.rows.filter(isTried));
  const having = (...statuses) => tried.filter((row) => statuses.includes(row.status)).length;
  const [failed, unchecked] = [having(...data.failed), having("unchecked")];
  const verdicts = [
    failed && `${whole(failed)} failed`,
    unchecked && `${whole(unchecked)} unchecked`,
  ].filter(Boolean);
  tiles.push(
    tile(
      "Candidates tried",
      whole(tried.length),
      verdicts.join(", ") || "none failed",
      failed ? "bad" : null,
    ),
  );
  byId("headline").replaceChildren(...tiles);
}

function drawNotices() {
  const { device, layers } = view;
  const hot = layers.filter((layer) => layer.cold === false).length;
  const untimed = layers.filter((layer) => !layer.time).length;
  const notices = [
    device.estimated &&
      "Nothing here was timed. The kernels were run on the emulator, and every time and rate is a cost model's estimate.",
    hot &&
      `${counted(hot, "problem")} fit in the cache while being timed. Such times are marked hot, and may beat the floor.`,
    untimed && `The totals leave out ${counted(untimed, "problem")} with no time.`,
    ...[...new Set(layers.map((layer) => layer.baseline?.unlike))].map(
      (reason) => reason && `Some times cannot be compared with the baseline's: ${reason}.`,
    ),
    ...data.notes.map((note) => `ckprof ${note}.`),
  ];
  byId("notices").replaceChildren(
    ...notices.filter(Boolean).map((text) => html("p", { class: "notice" }, text)),
  );
  byId("subject").textContent =
    `${device.estimated ? "Estimated for" : "Measured on"} ${device.name}`;
  byId("method").textContent = device.isOurs && layers.some((layer) => layer.cold)
    ? "Times are medians, and cover every launch of a call. Unless marked hot, they are taken over buffers that exceed the cache."
    : "";
}

function drawInstances() {
  const { chosen, layers, showsAll } = view;
  const rows = (showsAll ? layers : [chosen])
    .flatMap((layer) => layer.rows)
    .filter((row) => byId("untried").checked || isTried(row));
  byId("instances-heading").textContent =
    `Instances of ${showsAll ? "all layers" : chosen.label || "this problem"}`;
  byId("scope").textContent = showsAll ? "Show the chosen layer" : "Show all layers";
  byId("scope").hidden = layers.length < 2;
  const peer = chosen.peer ? `. ${chosen.peer.name} takes ${duration(chosen.peer.time)}.` : "";
  byId("chosen").textContent = showsAll
    ? ""
    : [chosen.op, chosen.title].filter(Boolean).join(": ") + peer;
  instanceTable.show(rows, instanceColumns(), showsAll ? null : "Rank");
}

const redrawRoofline = () => drawRoofline(view.device, view.layers, view.chosen, choose);

function choose(layer) {
  Object.assign(view, { chosen: layer, showsAll: false });
  layerTable.mark();
  redrawRoofline();
  drawInstances();
  byId("instances-heading").focus();
}

function showDevice(device) {
  const layers = layersOf(device);
  Object.assign(view, { device, layers, chosen: layers[0], showsAll: false });
  drawNotices();
  drawHeadline();
  drawShares(device, layers);
  layerTable.show(layers, layerColumns(), "Share", (layer) => layer === view.chosen);
  drawInstances();
  redrawRoofline();
}

const picker = byId("devices").querySelector("select");
picker.append(...data.devices.map((device) => html("option", {}, device.name)));
picker.addEventListener("change", () => showDevice(data.devices[picker.selectedIndex]));
byId("devices").hidden = data.devices.length < 2;
byId("untried").addEventListener("change", drawInstances);
byId("scope").addEventListener("click", () => {
  view.showsAll = !view.showsAll;
  drawInstances();
});
addEventListener("resize", redrawRoofline);
showDevice(data.devices[0]);
