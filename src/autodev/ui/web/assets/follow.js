// Keeping the end of a live run's list in sight, until the reader scrolls up.

function follower(run, list) {
  let following, lastTop = 0;
  const button = h("button.follow", {type: "button", onclick() { set(!following); keepUp(); }}, "Follow");
  const set = value => button.setAttribute("aria-pressed", following = value);
  const keepUp = () => following && list.isConnected && scrollTo(0, document.documentElement.scrollHeight);

  set(run.isLive);
  addEventListener("scroll", () => {
    if (!list.isConnected) return;
    if (innerHeight + scrollY > document.documentElement.scrollHeight - 8) set(run.isLive);
    else if (scrollY < lastTop) set(false);
    lastTop = scrollY;
  }, {signal: run.signal});
  new ResizeObserver(() => {
    keepUp();
    if (!run.isLive) set(false);
  }).observe(list);
  return {button, stop: () => set(false)};
}
