// Leads from a plain address, such as the one in `pawl status`, to the same page under this browser's session.
// Unlike a cookie, what is stored here is kept from the host's other ports.

const [, base, rest] = location.pathname.match(/^(\/s\/[0-9a-f]{24})?(.*)$/);
const known = localStorage.getItem("base");

if (document.body.classList.contains("framed")) {
  localStorage.setItem("base", base);
} else if (known && document.getElementById("sign-in")) {
  if (known === base) localStorage.removeItem("base");
  else location.replace(known + (rest === "/sign-in" ? "/" : rest + location.search + location.hash));
}
