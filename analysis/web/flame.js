// The flame graph: scopes from the top down, with the kernels and copies under them.

import { fullText, page, shortText } from "gpuscope/data.js";
import { button, byId, colour, element, time } from "gpuscope/dom.js";

/** @typedef {{name: number, ns: number, isWork: boolean, parent?: Frame, children: Frame[]}} Frame */

const ROW = 22;
/** Narrower frames appear on zooming in. */
const MIN_WIDTH = 0.001;
const MIN_LABELLED_WIDTH = 0.035;
const MAX_LEVELS = 200;

/** @returns {Frame} */
function buildTree() {
  /** @type {Frame[]} */
  const scopes = page.scopes.map(([, name]) => ({ name, ns: 0, isWork: false, children: [] }));
  /** @type {(parent: Frame, child: Frame) => void} */
  const adopt = (parent, child) => {
    parent.children.push(child);
    parent.ns += child.ns;
    child.parent = parent;
  };
  /** @type {Frame} */
  const unattributed = { name: page.unattributed, ns: 0, isWork: false, children: [] };
  for (const [scope, name, ns] of page.work)
    adopt(scope === 0 ? unattributed : scopes[scope], { name, ns, isWork: true, children: [] });
  adopt(scopes[0], unattributed);
  for (let scope = scopes.length - 1; scope > 0; scope--)
    adopt(scopes[page.scopes[scope][0]], scopes[scope]);
  for (const scope of [...scopes, unattributed]) scope.children.sort((a, b) => b.ns - a.ns);
  return scopes[0];
}

const root = buildTree();

/** @param {Frame} frame */
function figures(frame) {
  return `${time(frame.ns)}, ${((100 * frame.ns) / root.ns).toFixed(1)}%`;
}

/**
 * @param {Frame} frame
 * @param {number} level
 * @param {number} left
 * @param {number} width
 */
function bar(frame, level, left, width) {
  const name = frame === root ? "All kernels and copies" : shortText(frame.name);
  const label =
    width < MIN_LABELLED_WIDTH ? [] : [name, element("span", "", ` · ${figures(frame)}`)];
  const made = button("", () => zoomTo(frame)?.focus({ preventScroll: true }), ...label);
  made.title = `${frame === root ? name : fullText(frame.name)}\n${figures(frame)}`;
  made.ariaLabel = `${name}: ${figures(frame)}`;
  made.tabIndex = -1;
  Object.assign(made.style, {
    top: `${level * ROW}px`,
    left: `${100 * left}%`,
    width: `${100 * width}%`,
    background:
      frame === root ? "var(--band)" : colour(frame.name, frame.isWork, "var(--bar-lightness)"),
  });
  for (const type of ["pointerenter", "focus"]) {
    made.addEventListener(type, () => {
      byId("flame-status").textContent = made.ariaLabel;
    });
  }
  return made;
}

/**
 * Gives `focus` the whole width, under the frames around it. Returns its bar.
 * @param {Frame} focus
 */
function zoomTo(focus) {
  const around = [];
  for (let frame = focus.parent; frame; frame = frame.parent) around.push(frame);
  const bars = around.reverse().map((frame, level) => bar(frame, level, 0, 1));
  let row = [{ frame: focus, left: 0 }];
  let level = around.length;
  for (; row.length > 0 && level < around.length + MAX_LEVELS; level++) {
    const below = [];
    for (const { frame, left } of row) {
      bars.push(bar(frame, level, left, frame.ns / focus.ns));
      let cursor = left;
      for (const child of frame.children.filter(({ ns }) => ns / focus.ns >= MIN_WIDTH)) {
        below.push({ frame: child, left: cursor });
        cursor += child.ns / focus.ns;
      }
    }
    row = below;
  }
  const flame = byId("flame");
  flame.style.height = `${level * ROW}px`;
  flame.replaceChildren();
  for (const made of bars) flame.append(made);
  bars[around.length].tabIndex = 0;
  return bars[around.length];
}

/** @param {KeyboardEvent} event */
function moveFocus(event) {
  const from = event.target;
  if (!(from instanceof HTMLElement)) return;
  const bars = [...byId("flame").querySelectorAll("button")];
  /** @param {number} offset */
  const onRow = (offset) => bars.filter((made) => made.offsetTop === from.offsetTop + offset * ROW);
  /** @type {Record<string, () => Element | null | undefined>} */
  const moves = {
    ArrowLeft: () => from.previousElementSibling,
    ArrowRight: () => from.nextElementSibling,
    ArrowUp: () => onRow(-1).findLast((made) => made.offsetLeft <= from.offsetLeft),
    ArrowDown: () => onRow(1).find((made) => made.offsetLeft >= from.offsetLeft),
    Escape: () => zoomTo(root),
  };
  const to = moves[event.key]?.();
  if (to instanceof HTMLElement) {
    event.preventDefault();
    to.focus();
  }
}

export function showFlame() {
  byId("flame-section").hidden = root.ns === 0;
  if (root.ns === 0) return;
  byId("flame-status").textContent = "Click a bar to zoom in, and the top one to zoom out.";
  byId("flame").addEventListener("keydown", moveFocus);
  zoomTo(root);
}
