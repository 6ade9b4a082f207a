// Every page works without this. It keeps a page current, streams replies, and spares the chat its reloads.
// All the HTML that it inserts is the server's own; a model's draft is only ever set as text.

const main = document.querySelector("main");
const banner = document.querySelector("#alert");
const served = new Map(parts(main).map((part) => [part.id, signature(part)]));
const followed = new Set();
let newest = 0;

function parts(root) {
  return [...root.querySelectorAll("[data-part]")];
}

// A part is not redrawn just because time has passed or a draft has grown.
function signature(part) {
  const copy = part.cloneNode(true);
  for (const each of copy.querySelectorAll("time, .draft, .working")) each.remove();
  return copy.outerHTML;
}

function warn(text) {
  banner.textContent = text;
  banner.hidden = !text;
}

async function load(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("Pawl does not answer. Start it with: pawl up");
  });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (response.status === 401) throw new Error("You are signed out. Sign in with: pawl console");
  if (!response.ok) throw new Error(page.querySelector("#failure")?.textContent ?? response.statusText);
  return page;
}

// Nothing is swapped under a pointer that is about to decide, nor while something is being written.
function inUse(part) {
  const typed = [...part.querySelectorAll("[name=text]")].some((field) => field.value !== field.defaultValue);
  return typed || part.querySelector("form:not([data-quiet]) button:hover, .confirm[open]");
}

function redraw(old, fresh) {
  const now = signature(fresh);
  if (served.get(fresh.id) === now) {
    const times = fresh.querySelectorAll("time");
    old.querySelectorAll("time").forEach((time, at) => {
      if (times[at] && time.textContent !== times[at].textContent) time.textContent = times[at].textContent;
    });
  } else if (!inUse(old)) {
    const focused = old.contains(document.activeElement) && document.activeElement;
    const folds = [...old.querySelectorAll("details")].map((each) => each.open);
    fresh.querySelectorAll("details:not(.confirm)").forEach((each, at) => (each.open = folds[at] ?? each.open));
    served.set(fresh.id, now);
    old.replaceWith(fresh);
    if (focused) {
      fresh.tabIndex = -1;
      (document.getElementById(focused.id) ?? fresh).focus({ preventScroll: true });
    }
  }
}

async function refresh() {
  const mine = ++newest;
  const fresh = (await load(location.pathname + location.search)).querySelector("main");
  if (mine !== newest) return;
  if (main.dataset.pinned && fresh.dataset.pinned !== main.dataset.pinned) {
    main.dataset.refresh = "";
    throw new Error("This change was built again, so this page is out of date. Reload it to read the new one.");
  }
  const atEnd = innerHeight + scrollY > document.body.scrollHeight - 80;
  const list = main.querySelector("[data-list]");
  Object.assign(main.dataset, fresh.dataset);
  for (const part of parts(fresh)) {
    const old = document.getElementById(part.id);
    if (old) {
      redraw(old, part);
    } else if (list && part.matches("article")) {
      list.querySelector("#nothing-said")?.remove();
      served.set(part.id, signature(part));
      list.append(part);
    }
  }
  if (list && atEnd) toEnd();
  follow();
}

function toEnd() {
  scrollTo(0, document.body.scrollHeight);
}

// One turn at a time: a browser has few connections to a host.
function follow() {
  const url = main.querySelector("[data-follow]")?.dataset.follow;
  if (!url || followed.size) return;
  followed.add(url);
  const source = new EventSource(url);
  const show = (selector, text) => {
    const atEnd = innerHeight + scrollY > document.body.scrollHeight - 80;
    const place = main.querySelector(`[data-follow="${url}"] ${selector}`);
    if (place) place.textContent = text;
    if (atEnd && main.querySelector("[data-list]")) toEnd();
  };
  const close = () => {
    source.close();
    followed.clear();
  };
  source.addEventListener("draft", (event) => show(".draft", JSON.parse(event.data).text));
  source.addEventListener("tool_call", (event) => show(".working", `Calling ${JSON.parse(event.data).name}`));
  source.addEventListener("tool_result", () => show(".working", "Working"));
  source.addEventListener("error", close);
  source.addEventListener("reply", () => {
    close();
    refresh().catch((error) => warn(error.message));
  });
}

async function poll() {
  if (!document.hidden) {
    await refresh().then(
      () => banner.dataset.passing && warn((banner.dataset.passing = "")),
      (error) => warn((banner.dataset.passing = error.message)),
    );
  }
  if (main.dataset.refresh) setTimeout(poll, 1000 * main.dataset.refresh);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!("quiet" in form.dataset)) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  const field = form.elements.text;
  const sent = field?.value;
  try {
    await load(form.action, { method: "POST", body: new URLSearchParams(new FormData(form, event.submitter)) });
    if (field?.value.startsWith(sent)) field.value = field.value.slice(sent.length);
    warn("");
    if (form.elements.message_id) {
      form.elements.message_id.value = crypto.randomUUID();
      if (new URLSearchParams(location.search).has("before")) return location.assign(form.action);
      toEnd();
    }
    const turn = form.closest("article")?.id;
    form.ariaBusy = null;
    await refresh();
    document.getElementById(turn)?.querySelector("input[name=text]")?.focus();
  } catch (error) {
    warn(error.message);
  } finally {
    form.ariaBusy = null;
  }
});

document.addEventListener("click", async (event) => {
  const link = event.target.closest("a[data-opens]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const open = link.closest(".answer").querySelector(".trace");
  link.ariaExpanded = String(!open);
  if (open) return open.remove();
  try {
    const trace = (await load(link.href)).getElementById(link.dataset.opens);
    trace.removeAttribute("id");
    link.closest(".answer").append(trace);
  } catch (error) {
    warn(error.message);
  }
});

document.addEventListener("keydown", (event) => {
  const sends = event.key === "Enter" && !event.shiftKey && !event.isComposing;
  if (sends && event.target.matches(".composer textarea") && matchMedia("(hover: hover)").matches) {
    event.preventDefault();
    event.target.form.requestSubmit();
  } else if (event.key === "Escape") {
    const open = event.target.closest(".confirm[open], .menu[open]");
    open?.removeAttribute("open");
    open?.querySelector("summary").focus();
  }
});

if (main.querySelector("[data-list]") && !location.hash) toEnd();
if (main.dataset.refresh) setTimeout(poll, 1000 * main.dataset.refresh);
follow();
