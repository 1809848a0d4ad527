"use strict";
// Names come from the model, so they only ever reach the page as textContent.
const data = JSON.parse(document.getElementById("data").textContent);
const [canvas, scene, details, search] = ["canvas", "scene", "details", "search"].map(id => document.getElementById(id));
// These agree with page.cpp.
const BOX_HEIGHT = 50, MARGIN = 10, LONGEST_LINE = 36;
const kernels = data.views.find(view => view.kernels);
let view, chosen, matches = [], camera;

function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

// Gives every node its place in the whole view, and indexes the view by source node.
function index(owner, graph, left, top) {
  for (const node of graph.nodes) {
    Object.assign(node, {view: owner, x: left + node.box[0], y: top + node.box[1]});
    owner.nodes.push(node);
    for (const source of node.sources ?? []) {
      if (!owner.bySource.has(source)) owner.bySource.set(source, []);
      owner.bySource.get(source).push(node);
    }
    let x = node.x + MARGIN;
    for (const region of node.regions ?? []) {
      index(owner, region, x, node.y + BOX_HEIGHT + MARGIN);
      x += region.width + MARGIN;
    }
  }
  Object.assign(graph, {left, top});
}

const relatives = (node, other) => [...new Set((node.sources ?? []).flatMap(source => other.bySource.get(source) ?? []))];
const sum = nodes => nodes.reduce((total, node) => total + (node.us ?? 0), 0);
const timeOf = node => node.view === kernels ? node.us ?? 0 : kernels ? sum(relatives(node, kernels)) : 0;
const shortened = text => text.length > LONGEST_LINE ? "…" + text.slice(1 - LONGEST_LINE) : text;

function draw(graph, longest) {
  const arrows = add(scene, "g", {transform: `translate(${graph.left} ${graph.top})`});
  for (const {path} of graph.arrows) {
    if (path.length) add(arrows, "path", {class: "arrow", d: `M${path.slice(0, 2)}C${path.slice(2)}`});
  }
  for (const node of graph.nodes) {
    node.rect = add(scene, "rect", {class: `box ${node.kind}`, x: node.x, y: node.y, width: node.box[2], height: node.box[3], rx: 5});
    node.rect.node = node;
    if (node.kind === "op" && timeOf(node)) node.rect.style.fill = `hsl(28 100% ${98 - 40 * Math.sqrt(timeOf(node) / longest)}%)`;
    ["op", "name", "type"].forEach((line, i) =>
      add(scene, "text", {class: line, x: node.x + MARGIN, y: node.y + 15 + 14 * i}, shortened(node[line])));
    for (const region of node.regions ?? []) draw(region, longest);
  }
}

function look(x, y, zoom) {
  camera = {x, y, zoom};
  scene.setAttribute("transform", `translate(${canvas.clientWidth / 2} ${canvas.clientHeight / 2}) scale(${zoom}) translate(${-x} ${-y})`);
  canvas.classList.toggle("far", zoom < 0.3);
}

function section(title, items) {
  if (!items?.length) return;
  add(details, "h3", {}, title);
  const list = add(details, "ul");
  for (const item of items) {
    const row = add(list, "li", {}, item.view ? "" : item);
    if (item.view) add(row, "button", {}, `${item.us ? item.us.toFixed(1) + " µs, " : ""}${item.op} ${item.name}`).onclick = () => goTo(item);
  }
}

function choose(node) {
  chosen?.rect.classList.remove("chosen");
  chosen = node;
  details.replaceChildren();
  add(details, "h2", {}, node ? node.op : `${view.name}: ${view.nodes.length} nodes`);
  if (!node) {
    section("Ports", view.graph.nodes.filter(each => each.kind === "port"));
    section("Notes", data.notes);
    const timed = kernels?.nodes.filter(each => each.us).sort((a, b) => b.us - a.us) ?? [];
    return section(`Slowest kernels, of ${sum(timed).toFixed(1)} µs; darker is slower`, timed.slice(0, 15));
  }
  node.rect.classList.add("chosen");
  const own = node.view === kernels ? [node] : kernels ? relatives(node, kernels) : [];
  section("Name", node.sources ?? [node.name]);
  section("Time", own.filter(each => each.us).map(each => `${each.us.toFixed(1)} µs in ${each.kernel}`));
  section("Inputs", node.inputs);
  section("Outputs", node.outputs ?? [node.type]);
  section("Attributes", node.attributes);
  if (node.view !== kernels) {
    section("Fused with", [...new Set(own.flatMap(each => each.sources))].filter(name => !node.sources.includes(name)).slice(0, 100));
  }
  section("Not fused, because", own.flatMap(each => each.unfused ?? []));
  section("Notes", data.notes.filter(note => node.name && note.includes(node.name)));
  for (const other of node.sources ? data.views.filter(each => each !== view) : []) {
    const found = relatives(node, other).slice(0, 100);
    section(`In ${other.name}`, found.length ? found : ["folded away, or not needed"]);
  }
}

function goTo(node) {
  if (node.view !== view) show(node.view);
  look(node.x + node.box[2] / 2, node.y + Math.min(node.box[3], canvas.clientHeight / 2) / 2, 1);
  choose(node);
}

function find() {
  const wanted = search.value.trim().toLowerCase();
  for (const node of matches) node.rect.classList.remove("found");
  matches = view.nodes.filter(node => wanted && [node.op, node.name, ...node.sources ?? []].some(text => text.toLowerCase().includes(wanted)));
  for (const node of matches) node.rect.classList.add("found");
  document.getElementById("count").textContent = wanted ? `${matches.length} found` : "";
}

function show(next) {
  view = next;
  for (const each of data.views) each.tab.setAttribute("aria-pressed", each === view);
  scene.replaceChildren();
  draw(view.graph, view.nodes.reduce((longest, node) => Math.max(longest, timeOf(node)), 0));
  const first = view.graph.nodes[0];
  const fits = view.graph.width < canvas.clientWidth;
  look(fits ? view.graph.width / 2 : first.x + first.box[2] / 2, (fits ? 0 : first.y) + canvas.clientHeight / 2 - 20, 1);
  choose(undefined);
  find();
}

document.title = document.getElementById("title").textContent = data.title;
for (const each of data.views) {
  Object.assign(each, {nodes: [], bySource: new Map(), tab: add(document.getElementById("tabs"), "button", {}, each.name)});
  each.tab.onclick = () => show(each);
  index(each, each.graph, 0, 0);
}

let dragged = 0;
canvas.onpointerdown = () => dragged = 0;
canvas.onpointermove = event => {
  if (!event.buttons) return;
  dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
  look(camera.x - event.movementX / camera.zoom, camera.y - event.movementY / camera.zoom, camera.zoom);
};
canvas.onclick = event => dragged < 5 && choose(event.target.node);
canvas.ondblclick = event => event.target.node && goTo(event.target.node);
canvas.onwheel = event => {
  event.preventDefault();
  if (!event.ctrlKey) return look(camera.x + event.deltaX / camera.zoom, camera.y + event.deltaY / camera.zoom, camera.zoom);
  // What lies under the pointer stays there.
  const bounds = canvas.getBoundingClientRect(), zoom = Math.min(4, camera.zoom * Math.exp(-event.deltaY / 300));
  const shift = 1 / camera.zoom - 1 / zoom;
  look(camera.x + (event.clientX - bounds.left - bounds.width / 2) * shift, camera.y + (event.clientY - bounds.top - bounds.height / 2) * shift, zoom);
};
document.getElementById("fit").onclick = () => {
  const {width, height} = view.graph;
  look(width / 2, height / 2, Math.min(1, 0.95 * canvas.clientWidth / width, 0.95 * canvas.clientHeight / height));
};
search.oninput = find;
search.onkeydown = event => event.key === "Enter" && matches.length && goTo(matches[(matches.indexOf(chosen) + 1) % matches.length]);
window.onresize = () => look(camera.x, camera.y, camera.zoom);

// page.html#view=1&find=conv opens that view at the first match.
const link = new URLSearchParams(location.hash.slice(1));
search.value = link.get("find") ?? "";
show(data.views[link.get("view")] ?? data.views[0]);
if (matches.length) goTo(matches[0]);
