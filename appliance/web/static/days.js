// The device's local days and times, which come as "2027-01-31 08:00:00". They are handled as if
// they were UTC, so that the browser's own time zone never shifts them.

const asDate = (local) => new Date(`${local.slice(0, 10)}T${local.slice(11) || "00:00:00"}Z`);

export const format = (local, options) => asDate(local).toLocaleString([], { ...options, timeZone: "UTC" });

export const clockOf = (local) => format(local, { timeStyle: "medium" });

export const addDays = (day, days) => new Date(asDate(day).getTime() + days * 86400e3).toISOString().slice(0, 10);

export function dayName(day, today) {
  const date = format(day, { weekday: "short", day: "numeric", month: "short", year: "numeric" });
  const nearby = today && { [today]: "Today", [addDays(today, -1)]: "Yesterday" }[day];
  return nearby ? `${nearby} · ${date}` : date;
}

// For a device in another time zone than the browser, given as "UTC+01:00".
export function zoneNote(offset) {
  const [, sign, hours, minutes] = offset.match(/([+-])(\d+):(\d+)/);
  const isOwn = Number(`${sign}1`) * (60 * hours + Number(minutes)) === -new Date().getTimezoneOffset();
  return isOwn ? "" : " · the device's time";
}
