// Telling the reader's scrolling from the page's. Only the reader's is written to the address.

const SCROLL_PAUSE_MILLISECONDS = 150; // a browser allows only so many changes of the address in a second

const scrolling = {
  lastY: 0, // where the page was last put, or last reported to be
  onMove() {}, // is called with the distance that the reader has scrolled down

  // Scrolls the page, without that counting as a move of the reader's.
  moveTo(y) {
    scrollTo(0, y);
    this.lastY = scrollY;
  },

  // Reports the reader's move at once, if there has been one.
  flush() {
    const distance = scrollY - this.lastY;
    if (Math.abs(distance) < 2) return;
    this.lastY = scrollY;
    this.onMove(distance);
  },

  get isAtEnd() {
    return innerHeight + scrollY > document.documentElement.scrollHeight - 8;
  },

  watch() {
    let timer;
    history.scrollRestoration = "manual";
    addEventListener("scroll", () => {
      clearTimeout(timer);
      timer = setTimeout(() => this.flush(), SCROLL_PAUSE_MILLISECONDS);
    });
    // A click or a key may leave the view before the timer has run.
    for (const type of ["click", "keydown", "input", "beforeunload"]) addEventListener(type, () => this.flush(), true);
    addEventListener("hashchange", () => {
      this.lastY = scrollY;
    });
  },
};
