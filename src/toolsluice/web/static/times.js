// Times in the reader's own zone, and the time that a request has left.

const local = new Intl.DateTimeFormat(undefined, {
  month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23",
});
const deadlines = new WeakMap();

export function showTimes() {
  for (const time of document.querySelectorAll("time:not([title])")) {
    time.title = time.dateTime;
    time.textContent = local.format(new Date(time.dateTime));
  }
  for (const label of document.querySelectorAll("[data-left]")) {
    // Counted from what the server said was left: this device's clock may be wrong.
    if (!deadlines.has(label)) deadlines.set(label, Date.now() / 1000 + Number(label.dataset.left));
    const left = Math.max(0, deadlines.get(label) - Date.now() / 1000);
    label.textContent = `${spoken(left)} left`;
    label.classList.toggle("soon", left < 60);
  }
}

function spoken(seconds) {
  const units = [["days", 86400], ["h", 3600], ["min", 60]];
  const [unit, size] = units.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.round(seconds / size)} ${unit}`;
}
