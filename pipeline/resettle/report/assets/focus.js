// Where the reader is: the focus, and the place on the page.

// Tab goes on from there, even if it is no control.
function focusOn(target) {
  if (target.tabIndex < 0) target.tabIndex = -1;
  target.focus({ preventScroll: true });
}

function goToSection(id, target = byId(id).firstChild) {
  byId(id).scrollIntoView();
  focusOn(target);
}

// Sections above may grow or shrink. A control with an id keeps the focus, and it stays where it
// is on the screen. Without one, the section that the reader is looking at does.
function keepingPlace(change) {
  const focused = byId("sections").contains(document.activeElement) && document.activeElement.id;
  const isInView = (each) => each.getBoundingClientRect().bottom > 0 && each.getBoundingClientRect().top < innerHeight;
  const middle = [...byId("sections").children].find((each) => each.getBoundingClientRect().bottom > innerHeight / 2);
  const anchor = focused && isInView(byId(focused)) ? byId(focused) : scrollY > 0 && middle;
  const top = anchor && anchor.getBoundingClientRect().top;
  change();
  if (anchor && byId(anchor.id)) scrollBy(0, byId(anchor.id).getBoundingClientRect().top - top);
  if (focused && byId(focused)) focusOn(byId(focused));
}

// Makes the many boxes within `parent` one stop for Tab. The arrow keys move among them.
function oneTabStop(parent, selector) {
  const boxes = () => [...parent.querySelectorAll(selector)];
  const makeStop = (stop) => {
    for (const box of parent.querySelectorAll(`${selector}[tabindex="0"]`)) box.tabIndex = -1;
    stop.tabIndex = 0;
  };
  const nearest = (from, direction) => {
    const { top, left } = from.getBoundingClientRect();
    const places = boxes().map((box) => [box, box.getBoundingClientRect()]);
    const beyond = places.filter(([, place]) => (place.top - top) * direction > 1);
    return ranked(beyond, ([, place]) => [-Math.abs(place.top - top) - 4 * Math.abs(place.left - left)])[0]?.[0];
  };
  const moves = {
    ArrowLeft: (from) => boxes()[boxes().indexOf(from) - 1],
    ArrowRight: (from) => boxes()[boxes().indexOf(from) + 1],
    ArrowUp: (from) => nearest(from, -1),
    ArrowDown: (from) => nearest(from, 1),
    Home: () => boxes()[0],
    End: () => boxes().at(-1),
  };
  parent.addEventListener("focusin", ({ target }) => target.matches(selector) && makeStop(target));
  parent.addEventListener("keydown", (event) => {
    if (!moves[event.key] || event.altKey || event.metaKey || !event.target.matches(selector)) return;
    event.preventDefault();
    moves[event.key](event.target)?.focus();
  });
  makeStop(boxes()[0]);
}

// A browser takes a control for visible although the header or the notice lies over it.
function keepFocusInSight() {
  const measured = new ResizeObserver(() => {
    for (const id of ["header", "notice"]) document.body.style.setProperty(`--${id}`, `${byId(id).offsetHeight}px`);
  });
  for (const id of ["header", "notice"]) measured.observe(byId(id));
  byId("sections").addEventListener("focusin", ({ target }) => {
    if (target.matches(":focus-visible")) target.scrollIntoView({ block: "nearest" });
  });
}
