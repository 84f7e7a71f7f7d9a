// Shows a recorded story over a picture that is laid out once. No calculus happens here.

const byId = (id) => document.getElementById(id);
const { steps, nodes, edges } = JSON.parse(byId("story").textContent);
const svg = document.querySelector("#stage svg");
const last = steps.length - 1;

let position = 0;
let selected = null; // the id of a node that has been clicked
let timer = null;

// Steps

function show() {
  // A click shows the finished passes, as its sum needs the gradients of all consumers.
  const past = steps.slice(0, (selected ? last : position) + 1);
  const computed = new Set(past.map((step) => step.node));
  const backward = past.filter((step) => step.phase === "backward");
  const latest = new Map(backward.map((step) => [step.node, step]));
  const crossed = new Set(backward.flatMap((step) => step.edges ?? []));
  const step = selected ? selection() : steps[position];
  const onPaths = selected && downstream(selected);

  for (const [id, node] of Object.entries(nodes)) {
    const known = node.given || computed.has(id);
    const [value, gradient] = byId(id).querySelectorAll(".value, .gradient");
    value.textContent = known ? node.value : "value ?";
    gradient.textContent = latest.get(id)?.gradient ?? "grad ?";
    mark(value, { unknown: !known });
    mark(gradient, { unknown: !latest.has(id), partial: latest.get(id)?.partial });
    mark(byId(id), { waiting: !known, active: id === step.node, aside: onPaths && !onPaths.has(id) });
  }
  for (const [id, [source]] of Object.entries(edges)) {
    const aside = onPaths && !onPaths.has(source);
    mark(byId(id), { waiting: !crossed.has(id), active: step.edges?.includes(id), aside });
  }

  byId("phase").textContent = byId("phase").className = step.phase;
  byId("title").textContent = step.title;
  byId("rows").replaceChildren(
    ...step.rows.flatMap(([caption, text]) => [element("dt", caption), element("dd", text)]),
  );
  byId("scrub").value = position;
  byId("position").textContent = `${position} / ${last}`;
}

function selection() {
  const { name, rows } = nodes[selected];
  const title = `${name}: upstream × local, summed over its consumers`;
  return { phase: "paths", title, node: selected, rows };
}

function downstream(id) {
  const found = new Set([id]);
  // Edges are listed in the order of the forward pass, so one look at each is enough.
  for (const [source, target] of Object.values(edges)) if (found.has(source)) found.add(target);
  return found;
}

function mark(target, classes) {
  for (const [name, on] of Object.entries(classes)) target.classList.toggle(name, Boolean(on));
}

function element(tag, textContent) {
  return Object.assign(document.createElement(tag), { textContent });
}

function go(to) {
  position = Math.max(0, Math.min(last, to));
  selected = null;
  show();
  if (steps[position].node) reveal(byId(steps[position].node));
}

function pause() {
  clearInterval(timer);
  timer = null;
  byId("play").textContent = "Play";
}

function playOrPause() {
  if (timer) return pause();
  byId("play").textContent = "Pause";
  timer = setInterval(() => {
    go(position + 1);
    if (position === last) pause();
  }, 1100);
  go(position === last ? 0 : position + 1);
}

function jump(to) {
  pause();
  go(to);
}

function select(id) {
  pause();
  selected = id === selected ? null : id;
  show();
}

// Pan and zoom. The camera is the point at the centre of the stage, and pixels a unit.

const { width, height } = svg.viewBox.baseVal;
const camera = { x: 0, y: 0, scale: 1 };

function look(change) {
  Object.assign(camera, change);
  const [w, h] = [svg.clientWidth / camera.scale, svg.clientHeight / camera.scale];
  svg.setAttribute("viewBox", `${camera.x - w / 2} ${camera.y - h / 2} ${w} ${h}`);
}

function fittingScale() {
  return Math.min(svg.clientWidth / width, svg.clientHeight / height, 1.8) || 1;
}

function fit() {
  look({ x: width / 2, y: height / 2, scale: fittingScale() });
}

function pan(dx, dy) {
  look({ x: camera.x - dx / camera.scale, y: camera.y - dy / camera.scale });
}

function zoom(factor, at) {
  const stage = svg.getBoundingClientRect();
  const dx = at ? at.clientX - stage.left - stage.width / 2 : 0;
  const dy = at ? at.clientY - stage.top - stage.height / 2 : 0;
  pan(-dx, -dy);
  look({ scale: Math.max(fittingScale() / 2, Math.min(8, camera.scale * factor)) });
  pan(dx, dy);
}

function reveal(node) {
  const [box, stage] = [node.getBoundingClientRect(), svg.getBoundingClientRect()];
  const toCentre = (low, high) =>
    box[low] < stage[low] || box[high] > stage[high]
      ? (stage[low] + stage[high] - box[low] - box[high]) / 2
      : 0;
  const [dx, dy] = [toCentre("left", "right"), toCentre("top", "bottom")];
  if (!dx && !dy) return;
  pan(dx, dy);
  // Do not scroll past the picture's edges to centre a node.
  const within = (x, size, seen) =>
    seen > size ? size / 2 : Math.max(seen / 2, Math.min(size - seen / 2, x));
  look({
    x: within(camera.x, width, stage.width / camera.scale),
    y: within(camera.y, height, stage.height / camera.scale),
  });
}

// Show everything if it can be read so. Otherwise start at the left edge, and follow the steps.
function frame() {
  fit();
  if (camera.scale >= 0.7) return;
  look({ scale: 0.9, x: Math.min(width, svg.clientWidth / 0.9) / 2 });
  if (steps[position].node) reveal(byId(steps[position].node));
}

const pointers = new Map();
let dragged = 0;

svg.onpointerdown = (event) => {
  pointers.set(event.pointerId, event);
  dragged = 0;
};
window.onpointermove = (event) => {
  const before = pointers.get(event.pointerId);
  if (!before) return;
  const other = [...pointers.values()].find((pointer) => pointer !== before);
  const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
  if (other) zoom(apart(event, other) / (apart(before, other) || 1), other);
  else pan(event.clientX - before.clientX, event.clientY - before.clientY);
  dragged += apart(event, before);
  pointers.set(event.pointerId, event);
};
window.onpointerup = window.onpointercancel = (event) => pointers.delete(event.pointerId);
svg.onclick = (event) => {
  if (dragged < 6) select(event.target.closest(".node")?.id ?? null);
};
svg.addEventListener(
  "wheel",
  (event) => {
    // In a notebook the wheel scrolls past the page, until the page has been clicked.
    if (window !== window.top && !document.hasFocus()) return;
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / 400), event);
  },
  { passive: false },
);

// Controls

const keys = {
  ArrowRight: () => jump(position + 1),
  ArrowLeft: () => jump(position - 1),
  Home: () => jump(0),
  End: () => jump(last),
  Escape: () => select(null),
  " ": playOrPause,
  "+": () => zoom(1.25),
  "=": () => zoom(1.25),
  "-": () => zoom(0.8),
  0: fit,
};
document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Enter" && event.target.matches(".node")) select(event.target.id);
  if (!Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  keys[event.key]();
};
byId("next").onclick = keys.ArrowRight;
byId("previous").onclick = keys.ArrowLeft;
byId("play").onclick = playOrPause;
byId("zoom-in").onclick = keys["+"];
byId("zoom-out").onclick = keys["-"];
byId("fit").onclick = fit;
byId("scrub").max = last;
byId("scrub").oninput = (event) => jump(event.target.valueAsNumber);

// Find the parts of Graphviz's picture that change.

for (const title of svg.querySelectorAll("title")) title.remove();
for (const [id, { name }] of Object.entries(nodes)) {
  const node = byId(id);
  const texts = [...node.querySelectorAll("text")];
  // Not getBBox(), which gives zeros while a notebook has yet to lay the page out.
  const outline = node.querySelector("path, polygon");
  const points = outline.getAttribute("d") ?? outline.getAttribute("points");
  const xs = points.match(/-?[\d.]+(?=,)/g).map(Number);
  for (const [text, kind] of [[texts.at(-2), "value"], [texts.at(-1), "gradient"]]) {
    text.classList.add(kind);
    text.setAttribute("text-anchor", "middle");
    text.setAttribute("x", (Math.min(...xs) + Math.max(...xs)) / 2);
  }
  mark(texts[0], { alarm: nodes[id].firstNan });
  Object.assign(node, { tabIndex: 0, role: "button", ariaLabel: name });
}
for (const id of Object.keys(edges)) {
  for (const part of byId(id).querySelectorAll("path, path + polygon")) {
    part.classList.add("line");
  }
}
show();
frame();
new ResizeObserver(frame).observe(svg);
