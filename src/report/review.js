// Reviewing the clips of a report. The edits are kept in the browser, and saved as a table for `earrow correct`.
"use strict";

const bar = document.getElementById("review");
const clips = [...document.querySelectorAll("article[data-row]")].map(article => {
  const { keep, ...name } = JSON.parse(article.dataset.row);
  const editor = article.querySelector("[contenteditable]");
  return { article, editor, name, keep, text: editor?.textContent, id: JSON.stringify(name) };
});

// Each edit is its row's name, and the values that differ from the job's.
let edits = {};
let isStored = true;

function load() {
  try {
    edits = JSON.parse(localStorage.getItem(bar.dataset.store)) ?? {};
  } catch {
    isStored = false;
  }
}

function change(clip, values) {
  // Another tab may have the same report open.
  if (isStored) load();
  const edit = { ...edits[clip.id], ...values, name: clip.name };
  for (const field of ["text", "keep"]) if (edit[field] === clip[field]) delete edit[field];
  if (edit.text === undefined && edit.keep === undefined) delete edits[clip.id];
  else edits[clip.id] = edit;
  try {
    localStorage.setItem(bar.dataset.store, JSON.stringify(edits));
  } catch {
    isStored = false;
  }
  show(clip);
}

// An empty cell corrects nothing, so a clip whose text is deleted is dropped.
const isKept = (edit, otherwise) => (edit?.text === "" ? false : (edit?.keep ?? otherwise));

function show(clip) {
  const keep = isKept(edits[clip.id], clip.keep);
  clip.article.classList.toggle("dropped", !keep);
  clip.article.classList.toggle("edited", clip.id in edits);
  clip.article.querySelector("button.keep").textContent = keep ? "Kept" : "Dropped";
  const warning = isStored ? "" : "; this browser does not keep them, so save before you leave";
  bar.querySelector("output").textContent = `${Object.keys(edits).length} edited${warning}`;
}

function cell(value) {
  // A spreadsheet would run a text that starts so as a formula.
  const text = String(value ?? "").replace(/^('*[=+\-@])/, typeof value === "string" ? "'$1" : "$1");
  return `"${text.replaceAll('"', '""')}"`;
}

function save() {
  const line = edit => {
    const { key, shard, tstart, tend } = edit.name;
    return [key, edit.text, isKept(edit), tstart, tend, shard].map(cell).join(",");
  };
  const lines = ["\ufeffkey,text,keep,tstart,tend,shard", ...Object.values(edits).map(line), ""];
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([lines.join("\r\n")], { type: "text/csv" }));
  link.download = "fixes.csv";
  link.click();
}

function play(clip, fromStart) {
  const audio = clip.article.querySelector("audio");
  for (const other of document.querySelectorAll("audio")) if (other !== audio) other.pause();
  if (!audio) return;
  if (fromStart) audio.currentTime = 0;
  if (audio.paused) audio.play().catch(() => {});
  else if (!fromStart) audio.pause();
}

function go(clip) {
  if (!clip) return;
  clip.article.focus({ preventScroll: true });
  clip.article.scrollIntoView({ block: "center" });
  play(clip, true);
}

function edit(clip) {
  if (!clip.editor) return;
  clip.editor.focus();
  getSelection().selectAllChildren(clip.editor);
  getSelection().collapseToEnd();
}

function actionOf(event) {
  const at = clips.findIndex(clip => clip.article.contains(event.target));
  const clip = clips[at];
  const next = () => go(clips[at + 1]);
  if (event.ctrlKey || event.metaKey) return { s: save, " ": clip && (() => play(clip)) }[event.key];
  if (event.altKey || event.isComposing || bar.contains(event.target)) return undefined;
  if (!clip) return { ArrowDown: next }[event.key];
  const leave = () => clip.article.focus();
  if (event.target === clip.editor) return { Enter: leave, Escape: leave }[event.key];
  const judge = keep => () => {
    change(clip, { keep });
    next();
  };
  const actions = { ArrowDown: next, ArrowUp: () => go(clips[at - 1]), Enter: () => edit(clip), k: judge(true), d: judge(false) };
  // A player that has the focus takes the space bar itself.
  if (event.target === clip.article) actions[" "] = () => play(clip);
  return actions[event.key.length === 1 ? event.key.toLowerCase() : event.key];
}

load();
for (const clip of clips) {
  const text = edits[clip.id]?.text;
  if (clip.editor && text !== undefined) clip.editor.textContent = text;
  clip.editor?.addEventListener("input", () => change(clip, { text: clip.editor.textContent.replace(/\s+/g, " ").trim() }));
  clip.article.querySelector("button.keep").addEventListener("click", () => change(clip, { keep: !isKept(edits[clip.id], clip.keep) }));
  show(clip);
}
bar.querySelector("button").addEventListener("click", save);
document.addEventListener("keydown", event => {
  const action = actionOf(event);
  if (!action) return;
  event.preventDefault();
  action();
});
