// The practice page: which letter is asked for, what the learner is told, and their progress.

import { Camera, videoOf } from "./camera.js";
import { ask, byId, element, pressButtonsByKey } from "./shared.js";

const PRAISE_MILLISECONDS = 900;
const ATTEMPT_MILLISECONDS = { picture: 2000, clip: 6000 };
const LAST_LETTERS = 16;
const DOUBTS = {
  empty: "No sign",
  still: "No sign: nothing moves",
  unfamiliar: "No sign: unlike the templates",
  unsure: "No sign: unsure",
};

const course = await ask("api/course");
const camera = new Camera(course, onReading, onSourceChange);
let progress = await ask("api/progress");
let mode = "alphabet";
/** The letter on show: its examples, whether it was mistaken, and whether it is over. */
let turn = null;
/** The alphabet's round: the letters left, and those that were mistaken or skipped. */
let round = null;
let shownAttempts = 0;
let nextAttempt;

function say(verdict, text) {
  document.body.dataset.verdict = verdict;
  byId("feedback").textContent = text;
}

function sayHowToBegin() {
  if (!camera.kind) say("", "Start the camera to begin.");
  else if (camera.kind === "recorded") say("", mode === "spelling" ? "Choose letters below." : "Watching…");
  else say("", course.reads_clips ? "Sign inside the frame." : "Fill the frame with your hand.");
}

function pictureOf(letter, { id, is_clip }) {
  const src = `api/example?${new URLSearchParams({ letter, id })}`;
  return is_clip ? videoOf({ src, ariaLabel: letter }) : element("img", { src, alt: letter });
}

function showTemplate() {
  const { letter, templates } = turn;
  const missing = element("p", {}, "The training part has no sample of this letter.");
  byId("template").replaceChildren(templates.length ? pictureOf(letter, templates[0]) : missing);
  byId("another").disabled = templates.length < 2;
}

function showAttempt() {
  clearTimeout(nextAttempt);
  if (camera.kind !== "recorded" || !turn || turn.isOver) return;
  const { letter, attempts } = turn;
  // Like a learner, the recorded signer tries again until the letter is accepted.
  if (mode !== "spelling") nextAttempt = setTimeout(showAttempt, ATTEMPT_MILLISECONDS[course.reads_clips ? "clip" : "picture"]);
  if (!attempts.length) say("", `No recorded signer shows ${letter}.`);
  camera.show(attempts.length ? pictureOf(letter, attempts[shownAttempts++ % attempts.length]) : null);
}

function showLetters() {
  for (const button of byId("letters").children) {
    const { tries, right, streak } = Object.hasOwn(progress.letters, button.value) ? progress.letters[button.value] : {};
    button.className = !tries ? "" : streak ? "known" : "weak";
    button.lastChild.textContent = tries ? `${right}/${tries}` : "";
    button.ariaPressed = button.value === turn?.letter;
  }
  const total = course.letters.length;
  byId("round").textContent = mode === "alphabet" ? `${total - round.left.size} of ${total}` : "";
}

/** Turn the template as the learner's own hand will look in the preview. */
function showMirrors() {
  const isMirrored = camera.kind === "camera" && byId("mirror").checked;
  const isLeft = camera.kind !== "recorded" && byId("left-handed").checked;
  byId("preview").classList.toggle("mirrored", isMirrored);
  byId("template").classList.toggle("mirrored", isMirrored !== isLeft);
}

async function askFor(letter) {
  const mine = (turn = { letter, templates: [], attempts: [], isMistaken: false, isOver: true });
  Object.assign(mine, await ask(`api/examples?${new URLSearchParams({ letter })}`), { isOver: false });
  if (mine !== turn) return;
  byId("prompt").replaceChildren(mode === "spelling" ? "This is " : "Sign ", element("b", {}, letter));
  sayHowToBegin();
  showTemplate();
  showAttempt();
  showLetters();
}

async function askForNext() {
  const last = turn;
  if (mode === "letter") return askFor(last.letter);
  if (round.left.size) {
    const { letter } = await ask("api/next", { among: [...round.left] });
    return last === turn && askFor(letter);
  }
  const again = round.missed.size ? ` To work on: ${[...round.missed].join(", ")}.` : "";
  const first = course.letters.length - round.missed.size;
  say("right", `Round finished: ${first} of ${course.letters.length} at the first try.${again} Choose Alphabet for another.`);
}

async function endTurn({ isSigned }) {
  const ended = turn;
  const { letter } = ended;
  const isRight = isSigned && !ended.isMistaken;
  ended.isOver = true;
  if (mode === "alphabet") {
    // A mistaken letter comes back once in the round.
    if (isRight || !isSigned || round.missed.has(letter)) round.left.delete(letter);
    if (!isRight) round.missed.add(letter);
  }
  const pause = new Promise((resolve) => setTimeout(resolve, isSigned ? PRAISE_MILLISECONDS : 0));
  if (camera.kind !== "recorded") progress = await ask("api/turn", { letter, is_right: isRight });
  showLetters();
  await pause;
  if (ended === turn) await askForNext();
}

function onReading({ letter, doubt, held, accepted }) {
  byId("seeing").textContent = letter === null ? DOUBTS[doubt] : `Looks like ${letter}`;
  if (mode === "spelling") {
    if (accepted === null) return;
    const spelt = byId("spelt");
    spelt.append(element("span", {}, accepted));
    if (spelt.children.length > LAST_LETTERS) spelt.firstChild.remove();
  } else if (!turn || turn.isOver) {
    return;
  } else if (accepted === turn.letter) {
    say("right", `Right: ${accepted}`);
    endTurn({ isSigned: true });
  } else if (accepted !== null) {
    turn.isMistaken = true;
    say("wrong", `That looked like ${accepted}. Try ${turn.letter} again.`);
  } else if (held === turn.letter) {
    say("", "Lower your hand, and sign it again.");
    if (camera.kind === "recorded") camera.startRecorded();
  }
}

function onSourceChange() {
  byId("source-name").textContent = { video: "Your video", recorded: "A recorded signer" }[camera.kind] ?? "You";
  byId("seeing").textContent = "";
  byId("stop").hidden = !camera.kind;
  byId("camera").classList.toggle("primary", !camera.kind);
  byId("zoom").disabled = camera.kind === "recorded";
  showMirrors();
  if (!turn || turn.isOver) return;
  sayHowToBegin();
  showAttempt();
}

function setMode(chosen, letter = turn?.letter) {
  mode = chosen;
  for (const button of byId("modes").children) button.ariaPressed = button.dataset.mode === mode;
  for (const id of ["spelt", "erase", "clear"]) byId(id).hidden = mode !== "spelling";
  byId("skip").hidden = mode !== "alphabet";
  round = { left: new Set(course.letters), missed: new Set() };
  turn = null;
  return mode === "alphabet" ? askForNext() : askFor(letter ?? course.letters[0]);
}

byId("course").textContent = `${course.dataset} · ${course.model}`;
byId("calibration").textContent = course.calibration;
for (const letter of course.letters) {
  const onclick = () => setMode(mode === "spelling" ? mode : "letter", letter);
  byId("letters").append(element("button", { value: letter, onclick }, letter, element("small")));
}
for (const button of byId("modes").children) button.onclick = () => setMode(button.dataset.mode);
byId("another").onclick = () => {
  turn.templates.push(...turn.templates.splice(0, 1));
  showTemplate();
};
byId("skip").onclick = () => turn && !turn.isOver && endTurn({ isSigned: false });
byId("erase").onclick = () => byId("spelt").lastChild?.remove();
byId("clear").onclick = () => byId("spelt").replaceChildren();
byId("camera").onclick = () => camera.startCamera();
byId("video").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  if (target.files.length) camera.startVideo(target.files[0]);
  target.value = "";
};
byId("recorded").onclick = () => camera.startRecorded();
byId("stop").onclick = () => camera.stop();
byId("mirror").onchange = byId("left-handed").onchange = showMirrors;
pressButtonsByKey();
await setMode(mode);
