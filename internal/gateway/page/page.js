// A browser never sends an address's fragment to a server, so this script carries the fragment from page to page.

// GitHub's own pages drop the fragment. The tab keeps it meanwhile, under the address that the visitor returns to.
const keyOf = address => address.pathname + " " + address.searchParams.get("to");

function keepFragment(back) {
  try {
    sessionStorage.setItem(keyOf(new URL(back, location)), location.hash);
  } catch {} // Storage is blocked.
}

function takeFragment() {
  try {
    const key = keyOf(new URL(location)), kept = sessionStorage.getItem(key);
    sessionStorage.removeItem(key);
    return kept ?? "";
  } catch {
    return "";
  }
}

const kept = takeFragment();
if (kept && !location.hash) history.replaceState(null, "", kept);

for (const link of document.querySelectorAll("a[data-fragment]")) link.hash = location.hash;

for (const form of document.forms) {
  if (form.fragment) {
    // The fragment is a secret. It leaves the address bar and the history.
    form.fragment.value = location.hash.slice(1);
    history.replaceState(null, "", location.pathname);
  }
  form.action += location.hash;
  if (form.back) form.addEventListener("submit", () => keepFragment(form.back.value));
}

const copy = document.getElementById("copy");
copy?.addEventListener("click", async () => {
  const box = document.querySelector("code");
  try {
    await navigator.clipboard.writeText(box.textContent);
    copy.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(box);
    copy.textContent = "Selected: copy it yourself";
  }
});

document.querySelector(".card > form")?.submit();
