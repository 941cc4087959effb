// The reader's position in the timeline: at a step, or following the end of a live run.
// A position is stored as a step and a distance from it, since a row has no true height until it has been on screen.
// A live run is followed unless the address has a position.

const ROWS_LAID_OUT = 20; // on each side of the row that the page goes to
const MIN_PIXELS_IN_SIGHT = 20; // a row that shows less than this has only its margin on screen

// Gives the rows around one their true heights, so that it stays where it is put.
function layOutAround(row) {
  const rows = [...row.parentElement.children].filter(node => !node.hidden);
  const index = rows.indexOf(row);
  for (const node of rows.slice(Math.max(index - ROWS_LAID_OUT, 0), index + ROWS_LAID_OUT)) node.classList.add("laid-out");
}

class TimelinePosition {
  isFollowing = false;

  // `rows` has the element of each step, by its number. `toolbar` stays at the top of the window.
  constructor(run, list, rows, toolbar) {
    this.run = run;
    this.list = list;
    this.rows = rows;
    this.toolbar = toolbar;
    this.button = h("button.follow", {type: "button", onclick: () => this.toggleFollowing()}, "Follow");
    new ResizeObserver(() => this.keepEndInSight()).observe(list);
    addEventListener("scroll", () => {
      if (this.isFollowing && list.isConnected) scrolling.flush();
    }, {signal: run.signal});

    // An output that the reader opens or scrolls must hold still.
    list.addEventListener("click", event => {
      if (this.isFollowing && event.target.closest("summary, pre")) this.hold();
    }, true);
    list.addEventListener("scroll", () => {
      if (this.isFollowing && !address.get("search")) this.hold();
    }, true);
  }

  // How far below the top of the window the rows can be seen, once the page is scrolled.
  get top() {
    return parseFloat(getComputedStyle(this.toolbar).top) + this.toolbar.offsetHeight;
  }

  // Goes to the position in the address. If a filter hides its step, it goes to the first row that is left.
  restore() {
    const row = this.rows.get(address.step);
    this.button.hidden = !this.run.isLive;
    this.setFollowing(this.run.isLive && address.step === null && address.get("y") === null);
    if (this.isFollowing) {
      scrolling.moveTo(document.documentElement.scrollHeight);
    } else if (row) {
      layOutAround(row);
      const distance = row.hidden ? 0 : Number(address.get("y"));
      const target = row.hidden ? this.list : row;
      scrolling.moveTo(scrollY + target.getBoundingClientRect().top - this.top + distance);
    }
  }

  // Writes the position to the address, after the reader has scrolled down by `distance`.
  onMove(distance) {
    const staysAtEnd = scrolling.isAtEnd && (this.isFollowing || distance > 0);
    if (this.run.isLive && (staysAtEnd || (this.isFollowing && distance > 0))) this.follow();
    else this.hold();
  }

  // Stops following, and writes the position to the address.
  hold() {
    this.setFollowing(false);
    const isHeadingInSight = this.list.getBoundingClientRect().top > this.top + 1;
    const step = isHeadingInSight ? null : this.firstStepInSight();
    const y = step === null ? scrollY : this.top - this.rows.get(step).getBoundingClientRect().top;
    saveAddress({step, y: Math.round(y)});
  }

  // Returns the number of the first step on screen, or else of the last one above, or null if no step is shown.
  firstStepInSight() {
    const top = this.top;
    let found = null;
    for (const [step, row] of this.rows) {
      if (row.hidden) continue;
      found = step;
      if (row.getBoundingClientRect().bottom > top + MIN_PIXELS_IN_SIGHT) break;
    }
    return found;
  }

  follow() {
    saveAddress({step: null, y: null});
    this.restore();
  }

  toggleFollowing() {
    if (this.isFollowing) this.hold();
    else this.follow();
  }

  setFollowing(value) {
    this.isFollowing = value;
    this.button.setAttribute("aria-pressed", value);
    this.list.parentElement.classList.toggle("following", value);
  }

  keepEndInSight() {
    if (!this.isFollowing || !this.list.isConnected) return;
    scrolling.flush();
    if (this.isFollowing) scrolling.moveTo(document.documentElement.scrollHeight);
  }

  // Scrolls down to the next match of a search, if none is on screen.
  showMatch() {
    const top = this.top;
    const marks = [...this.list.querySelectorAll("mark")];
    const box = marks.map(mark => mark.getBoundingClientRect()).find(box => box.top >= top);
    if (box && box.bottom > innerHeight && !this.isFollowing) scrolling.moveTo(scrollY + box.top - innerHeight / 2);
  }

  // Called after new rows were drawn. The page stays where it is when the run ends or is resumed.
  update() {
    const wasLive = !this.button.hidden;
    if (wasLive === this.run.isLive || !this.list.isConnected) return;
    this.button.hidden = !this.run.isLive;
    this.keepEndInSight();
    this.hold();
  }
}
