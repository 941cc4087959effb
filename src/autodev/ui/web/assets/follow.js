// Keeping the end of a live run's list in sight, until the reader scrolls up.

// Returns the Follow button, and a function that stops the following.
function follower(run, list) {
  let following;
  let lastScrollY = 0;
  const button = h("button.follow", {type: "button", onclick: toggle}, "Follow");

  function setFollowing(value) {
    following = value;
    button.setAttribute("aria-pressed", value);
  }

  function scrollIfFollowing() {
    if (following && list.isConnected) scrollTo(0, document.documentElement.scrollHeight);
  }

  function toggle() {
    setFollowing(!following);
    scrollIfFollowing();
  }

  setFollowing(run.isLive);
  addEventListener("scroll", () => {
    if (!list.isConnected) return;
    const isAtEnd = innerHeight + scrollY > document.documentElement.scrollHeight - 8;
    if (isAtEnd) setFollowing(run.isLive);
    else if (scrollY < lastScrollY) setFollowing(false);
    lastScrollY = scrollY;
  }, {signal: run.signal});
  new ResizeObserver(() => {
    scrollIfFollowing();
    if (!run.isLive) setFollowing(false);
  }).observe(list);
  return {button, stop: () => setFollowing(false)};
}
