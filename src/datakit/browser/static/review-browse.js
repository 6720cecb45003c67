// Browse every family or scene. Two samples that are chosen open as a pair.

import { ask, byId, element } from "./shared.js";
import { caption, count, counted, thumbnails } from "./review-samples.js";

const filters = Object.fromEntries([...byId("filters").querySelectorAll("[name]")].map((each) => [each.name, each]));
let onPair = null;
let chosen = null;
let latest = null;

function fill(select, options) {
  const { value } = select;
  select.replaceChildren(...options.map(([value, text]) => new Option(text ?? value, value)));
  if (options.some(([each]) => each === value)) select.value = value;
}

/** List the groups. `open` is called with the ids of two chosen samples, and the kind of group. */
export function browse(state, open) {
  onPair = open;
  fill(filters.about, [["family", "Families"], ...(state.has_scenes ? [["scene", "Scenes"]] : [])]);
  fill(filters.split, [["", "Any part"], ...state.splits.map((each) => [each])]);
  fill(filters.label, [["", "Any label"], ...state.labels.map((each) => [each])]);
  filters.split.hidden = filters.crossing.parentElement.hidden = !state.splits.length;
  return list(0);
}

async function list(start) {
  const { about, split, label, path, crossing } = filters;
  const search = { about: about.value, split: split.value, label: label.value, path: path.value, crossing: crossing.checked };
  latest = search;
  const { total, groups } = await ask("api/groups", { ...search, start });
  if (latest !== search) return;
  if (!start) {
    chosen = null;
    byId("groups").replaceChildren();
  }
  const images = thumbnails(groups.flatMap((group) => group.members));
  byId("groups").append(...groups.map((group) => card(group, images.splice(0, group.members.length), search)));
  const found = search.about === "scene" ? counted(total, "scene") : counted(total, "family", "families");
  byId("found").textContent = `${found}. Choose two pictures to compare them.`;
  byId("more-groups").hidden = byId("groups").children.length >= total;
}

function card(group, images, search) {
  const members = element("div", { className: "members" });
  const more = element("button", {}, "More");
  const add = (samples, pictures) => {
    members.append(...samples.map((sample, at) => member(sample, pictures[at], search.about)));
    more.hidden = members.children.length >= group.size;
  };
  more.onclick = async () => {
    more.hidden = true;
    const { groups } = await ask("api/groups", { ...search, group: group.group, start: members.children.length });
    add(groups[0].members, thumbnails(groups[0].members));
  };
  add(group.members, images);
  const labels = group.labels.length > 4 ? counted(group.labels.length, "label") : group.labels.join(", ");
  const facts = [...group.splits.map(([name, size]) => `${count(size)} in ${name}`), labels].filter(Boolean);
  const size = element("b", { className: group.splits.length > 1 ? "bad" : "" }, counted(group.size, "sample"));
  const heading = element("p", {}, size, ...facts.map((fact) => ` · ${fact}`));
  return element("article", { className: "card stack" }, element("div", { className: "row spread" }, heading, more), members);
}

function member(sample, image, about) {
  const button = element("button", { className: sample.aside ? "aside" : "", ariaPressed: false }, image, caption(sample));
  button.onclick = () => {
    const earlier = chosen;
    chosen = earlier ? null : { sample, button };
    (earlier?.button ?? button).ariaPressed = !earlier;
    if (earlier && earlier.sample !== sample) onPair(earlier.sample.id, sample.id, about);
  };
  return button;
}

byId("filters").oninput = () => list(0);
byId("more-groups").onclick = () => list(byId("groups").children.length);
