// The columns of the two tables.

const CLEAR_LEAD = 1.02;
const marked = (heading) => (view.device.estimated ? `${heading} (est.)` : heading);
const comparable = (rival) => (rival?.unlike ? null : rival);

function layerColumns() {
  const namesakes = new Map();
  for (const key of view.layers.map((layer) => `${layer.op} ${layer.name}`))
    namesakes.set(key, (namesakes.get(key) ?? 0) + 1);
  const baseline = view.layers.find((layer) => layer.baseline)?.baseline.name;
  const speedUp = (value) =>
    html(
      "span",
      { class: value > CLEAR_LEAD ? "good" : value < 1 / CLEAR_LEAD ? "bad" : null },
      times(value),
    );
  const name = (value, layer) => [
    html("button", { type: "button", title: layer.title, onclick: () => choose(layer) }, value),
    namesakes.get(`${layer.op} ${layer.name}`) > 1 && html("small", {}, layer.title),
  ];
  return [
    {
      heading: "Layer",
      isText: true,
      isHeading: true,
      wraps: true,
      value: (layer) => layer.name,
      cell: name,
    },
    { heading: "Share", value: (layer) => layer.share, cell: (value) => percent(value, 1) },
    {
      heading: "Operation",
      isText: true,
      value: (layer) => layer.op || null,
      cell: (op, layer) => html("span", { class: "key", style: tint(layer.series) }, op),
    },
    { heading: "Calls", value: (layer) => layer.count, cell: whole },
    {
      heading: marked("Time, µs"),
      value: (layer) => layer.time,
      cell: (value, layer) => (layer.cold === false ? "hot " : "") + figure(value),
    },
    {
      heading: marked("TFLOP/s"),
      value: (layer) => ratio(layer.flop / 1e6, layer.time),
      cell: figure,
    },
    {
      heading: marked("GB/s"),
      value: (layer) => ratio(layer.bytes / 1e3, layer.time),
      cell: figure,
    },
    {
      heading: marked("Of floor"),
      help: "The floor's time over this one",
      rises: true,
      value: (layer) => ratio(layer.floor, layer.time),
      cell: (value) => percent(value),
    },
    { heading: "Bound", help: "What sets the floor", isText: true, value: (layer) => layer.bound },
    {
      heading: "Beside peer",
      help: "The vendor library's time over ours",
      value: (layer) => ratio(layer.peer?.time, layer.time),
      cell: speedUp,
    },
    {
      heading: `Time of ${baseline}, µs`,
      value: (layer) => layer.baseline?.time ?? null,
      cell: figure,
    },
    {
      heading: `Beside ${baseline}`,
      help: "That time over ours, where the two can be compared",
      value: (layer) => ratio(comparable(layer.baseline)?.time, layer.time),
      cell: speedUp,
    },
    {
      heading: "Best instance",
      isText: true,
      wraps: true,
      value: (layer) => layer.best?.summary ?? "none",
      cell: (summary, { best }) =>
        best
          ? summary + (best.split > 1 ? `, split-K ${best.split}` : "")
          : html("span", { class: "bad" }, summary),
    },
  ];
}

function instanceColumns() {
  const instance = (summary, row) =>
    summary === row.name
      ? summary
      : html("details", {}, html("summary", {}, summary), html("code", {}, row.name));
  const verdict = (status, row) => [
    html("span", { class: data.failed.includes(status) ? "bad" : null }, status),
    row.why && html("small", { class: "wraps" }, row.why),
  ];
  return [
    {
      heading: "Layer",
      isText: true,
      wraps: true,
      value: (row) => (view.showsAll ? row.layer.name : null),
      cell: (name, row) => [name, html("small", {}, row.layer.op)],
    },
    { heading: "Rank", rises: true, value: (row) => row.rank },
    { heading: "UID", isText: true, value: (row) => row.uid, cell: (uid) => html("code", {}, uid) },
    {
      heading: "Instance",
      isText: true,
      isHeading: true,
      wraps: true,
      value: (row) => row.summary,
      cell: instance,
    },
    { heading: "Split-K", value: (row) => (row.split > 1 ? row.split : null) },
    { heading: marked("Time, µs"), rises: true, value: (row) => row.time, cell: figure },
    {
      heading: "Over best",
      rises: true,
      value: (row) => ratio(row.time, row.layer.time),
      cell: times,
    },
    {
      heading: "IQR",
      help: "The interquartile range, as a share of the time",
      value: (row) => row.spread,
      cell: (value) => percent(value, 1),
    },
    {
      heading: marked("TFLOP/s"),
      value: (row) => ratio(row.layer.flop / 1e6, row.time),
      cell: figure,
    },
    {
      heading: marked("Of floor"),
      value: (row) => ratio(row.layer.floor, row.time),
      cell: (value) => percent(value),
    },
    { heading: "Registers", value: (row) => row.registers },
    {
      heading: "Spills",
      value: (row) => row.spills || null,
      cell: (value) => html("span", { class: "bad" }, whole(value)),
    },
    { heading: "Shared, KiB", value: (row) => ratio(row.shared, 1024), cell: figure },
    { heading: "Check", isText: true, value: (row) => row.status, cell: verdict },
  ];
}
