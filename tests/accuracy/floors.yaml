# For each figure: which way is better, its target if it has one, and for the quick and the full
# run [the shipped figure, a tolerance]. A run fails if a figure is worse than the shipped one by
# more than the tolerance. A missed target is printed, and does not fail.
#
# Results shift a little between processors, so the tolerance is
#   - one clip, pass or event, in the figure's own unit;
#   - one point for a share of frames, and 2% for a share of hundreds of events;
#   - nothing for a perfect result that the product promises, or that one clip would wipe out;
#   - the usual spread between runs for a time, a size or a score.
# It is less where that keeps a bound which has always held. When a figure improves, put it here.
# A figure that has got worse keeps its old entry, and fails; docs/development.md lists those.
anomaly_month:
  largest state, MB: {better: lower, target: 5, quick: [0.2, 0.1], full: [0.2, 0.1]}
  most held by the rule, MB: {better: lower, quick: [1.25, 0.25], full: [1.3, 0.25]}
  resident growth, MB: {better: lower, quick: [0.7, 2.3], full: [0.1, 2.9]}
  false alarms a day: {better: lower, target: 1, quick: [0, 0.25], full: [0, 0.035]}
  missing or extra events for a runner afterwards: {better: lower, quick: [0, 0], full: [0, 0]}
  CPU a sample, last days over first: {better: lower, full: [0.99, 0.26]}
anomaly_ped2:
  Ped2 frame AUC, %: {better: higher, target: 98.5, quick: [97.6, 1], full: [97.6, 1]}
  Ped2 clips found, of 12: {better: higher, target: 11, quick: [12, 1], full: [12, 1]}
  Ped2 normal frames inside events, %: {better: lower, target: 10, quick: [5.5, 1], full: [5.5, 1]}
anomaly_umn:
  UMN panics reported within 2 s, of 6: {better: higher, target: 6, quick: [6, 0], full: [6, 0]}
  UMN alarms before the running: {better: lower, target: 0, quick: [0, 0], full: [0, 0]}
  UMN events in all: {better: lower, quick: [6, 1], full: [6, 1]}
anomaly_unseen:
  unseen scenes, false alarms: {better: lower, quick: [1, 1], full: [5, 1]}
  unseen scenes missed at 3 times the speed: {better: lower, quick: [0, 0], full: [2, 0]}
  highway backwards, direction events: {better: higher, quick: [1, 0], full: [1, 0]}
anomaly_upcam:
  upcam false alarms in 8 hours: {better: lower, target: 1, quick: [0, 0], full: [0, 1]}
  upcam staged hour, frame AUC, %: {better: higher, full: [73, 1]}
  upcam staged episodes found: {better: higher, full: [1, 0]}
  upcam staged hour, events begun on normal frames: {better: lower, full: [0, 1]}
  upcam climbing, peak score (1 alarms): {better: higher, target: 1, full: [1.58, 0.05]}
  upcam running, peak score (1 alarms): {better: higher, target: 1, full: [0.75, 0.05]}
  upcam climbing in the dark, peak score (1 alarms):
    {better: higher, target: 1, full: [0.84, 0.05]}
at_home:
  everyday clips held for 45 s that alarm: {better: lower, quick: [0, 0], full: [2, 1]}
  lie-downs that alarm: {better: lower, quick: [0, 0], full: [0, 1]}
  rendered sleepers that alarm: {better: lower, quick: [0, 0], full: [1, 1]}
  all of these that alarm, %: {better: lower, target: 1, quick: [0, 0], full: [2.7, 0.9]}
crossings:
  crossing precision: {better: higher, target: 0.93, quick: [0.918, 0.02], full: [0.918, 0.02]}
  crossing recall: {better: higher, target: 0.93, quick: [0.957, 0.02], full: [0.957, 0.02]}
degraded:
  URFD clips right, dark and noisy, %: {better: higher, quick: [93.3, 6.7]}
  # One clip, and half a point because the shipped figures are rounded.
  falls, grey, dark and noisy, points lost: {better: lower, target: 5, full: [0, 1.8]}
  run or walk, grey, dark and noisy, points lost: {better: lower, target: 5, full: [1.4, 2]}
  falls, 10 fps, points lost: {better: lower, target: 5, full: [0, 1.8]}
  run or walk, 10 fps, points lost: {better: lower, target: 5, full: [0, 2]}
doze:
  "doze: events kept": {better: higher, target: 1, quick: [1, 0.17], full: [1, 0.014]}
  "doze: events added": {better: lower, quick: [0, 1], full: [2, 1]}
  "doze: median shift of an event's start, s": {better: lower, quick: [0, 0.3], full: [0, 0.3]}
  "doze: median delay of an alert, s": {better: lower, target: 2, quick: [0, 0.5], full: [0, 0.5]}
  "doze: longest delay of an alert, s": {better: lower, quick: [0.88, 0.5], full: [1.2, 0.5]}
  "doze: visits of 0.5 s seen": {better: higher, full: [0.25, 0.05]}
  "doze: visits of 1 s seen": {better: higher, quick: [0.5, 0.25], full: [0.5, 0.05]}
  "doze: visits of 1.5 s seen": {better: higher, full: [0.75, 0.05]}
  "doze: visits of 2 s seen": {better: higher, full: [1, 0.05]}
  "doze: visits of 3 s seen": {better: higher, target: 1, quick: [1, 0], full: [1, 0]}
empty_rooms:
  photographs of empty rooms with a person: {better: lower, target: 0, quick: [0, 0], full: [0, 0]}
  upcam's empty stretches with a person: {better: lower, target: 0, quick: [0, 0], full: [0, 0]}
  people away from the bed in upcam's night: {better: lower, target: 0, full: [0, 0]}
falls:
  URFD falls found, side camera, %: {better: higher, target: 97, quick: [100, 10], full: [100, 3.4]}
  URFD falls found, ceiling camera, %: {better: higher, target: 80, quick: [70, 10], full: [56.7, 0.1]}
  URFD everyday clips that alarm, %: {better: lower, target: 10, quick: [7.1, 7.2], full: [2.5, 2.5]}
  Le2i falls found, coffee, %: {better: higher, target: 97, quick: [100, 50], full: [85.7, 0.1]}
  Le2i falls found, office, %: {better: higher, target: 97, quick: [100, 50], full: [100, 5.9]}
  Le2i other clips that alarm: {better: lower, target: 0, quick: [0, 0], full: [0, 0]}
  Le2i clips with a vehicle or an animal: {better: lower, target: 0, quick: [0, 0], full: [1, 1]}
  falls found in company, %: {better: higher, target: 85.7, quick: [50, 0], full: [78.6, 7.2]}
  everyday clips in company that alarm: {better: lower, target: 0, quick: [0, 0], full: [0, 0]}
fights:
  fights, people at least a sixth of the picture high, balanced accuracy, %:
    {better: higher, target: 88, quick: [83.3, 8.4], full: [83.9, 1.9]}
  the same fights, dark and noisy, points lost:
    {better: lower, target: 8, quick: [8.3, 8.4], full: [2, 1.9]}
  fights, people of any height, balanced accuracy, %:
    {better: higher, quick: [72.2, 5.6], full: [68.2, 1]}
  fights, VioPeru alone, balanced accuracy, %: {better: higher, quick: [50, 10], full: [53.9, 1.7]}
foliage:
  gate open on empty frames in a gale: {better: lower, target: 0.1, quick: [0.09, 0.02], full: [0.034, 0.01]}
  gale clips with a false event: {better: lower, target: 0, quick: [0, 0], full: [0, 1]}
  people and cars found behind the tree, %: {better: higher, target: 90, quick: [50, 0], full: [50, 10]}
formats:
  # One event that differs leaves two unmatched.
  events alike across formats: {better: higher, target: 1, quick: [1, 0.072], full: [0.98, 0.02]}
gaits:
  run or walk, KTH passes, %: {better: higher, target: 95, quick: [100, 12.5], full: [100, 4.2]}
  run or walk, HMDB51 still shots, %:
    {better: higher, quick: [81.25, 6.25], full: [74.5, 2.2]}
  run or walk, HMDB51 still shots of a whole body, %:
    {better: higher, target: 85, quick: [80, 10], full: [72.2, 2.8]}
gate:
  gate open on frames with an object:
    {better: higher, target: 0.98, quick: [0.976, 0.01], full: [0.988, 0.008]}
  a box on the object: {better: higher, target: 0.95, quick: [0.941, 0.01], full: [0.965, 0.01]}
  # One frame of traffic's 52 is two points.
  gate open on empty frames, WavingTrees: &empty
    {better: lower, target: 0.1, quick: [0, 0.02], full: [0, 0.02]}
  gate open on empty frames, canoe: *empty
  gate open on empty frames, traffic: *empty
kinds:
  animal clips with a person: {better: lower, target: 0, quick: [0, 0], full: [0, 0]}
  animal clips with no animal: {better: lower, target: 2, quick: [0, 0], full: [0, 0]}
  empty roads with a person: {better: lower, target: 0, quick: [0, 0], full: [0, 0]}
  indoor scenes with a vehicle: {better: lower, target: 0, quick: [0, 0], full: [0, 0]}
  the car in psu/getin is missed: {better: lower, target: 0, quick: [0, 0], full: [0, 0]}
left_objects:
  left bags found: {better: higher, target: 2, quick: [2, 0], full: [2, 0]}
  other left_object events: {better: lower, target: 0, quick: [0, 0], full: [0, 0]}
marks:
  "marked and stayed down: other falls found, %": {better: higher, target: 100, quick: [100, 0], full: [96.2, 3.2]}
  "marked and stayed down: quiet when replayed, %": {better: higher, target: 100, quick: [20, 10], full: [61.1, 5.6]}
  "marked and stayed down: quiet when altered, %": {better: higher, target: 90, full: [35, 5]}
  "marked and got up: quiet when altered, %": {better: higher, target: 90, quick: [100, 33.4], full: [87.5, 12.5]}
  "marked and got up: quiet at other tries, %": {better: higher, quick: [50, 16.7], full: [46.1, 3.9]}
  "marked and got up: other falls found, %": {better: higher, target: 100, quick: [100, 0], full: [100, 0]}
  "marked and got up: median added delay, s": {better: lower, quick: [10, 2.5], full: [0, 4]}
  "marked lying still: slow falls found as before, %": {better: higher, target: 100, full: [100, 0]}
  other fights found, %: {better: higher, target: 100, full: [100, 10]}
  "hurried walks: quiet after marks on other tries, %": {better: higher, full: [68.4, 5.3]}
nuisances:
  nuisance clips with a false event: {better: lower, target: 0, quick: [0, 0], full: [0, 1]}
  nuisance clips with the gate open over 10% of the time:
    {better: lower, target: 0, quick: [0, 0], full: [1, 1]}
  nuisance clips whose walker got no track: {better: lower, target: 0, quick: [0, 0], full: [0, 1]}
  nuisance clips whose walker made no presence event:
    {better: lower, target: 0, quick: [0, 1], full: [0, 1]}
  gate open under nuisances: {better: lower, quick: [0, 0.01], full: [0.01, 0.01]}
occupancy:
  people at rest found within 10 s, %: {better: higher, target: 90, quick: [100, 16.7], full: [96.7, 3.4]}
  people on the floor found within 10 s, %: {better: higher, target: 90, quick: [75, 0], full: [52.9, 5.9]}
  departures after which presence ends within 5 s, %:
    {better: higher, target: 100, quick: [100, 20], full: [100, 4.4]}
on_the_floor:
  falls four times slower, missed, %: {better: lower, target: 10, quick: [0, 33.4], full: [19.5, 1.3]}
  people on the floor from the first frame, missed, %:
    {better: lower, target: 40, quick: [33.3, 33.4], full: [55.6, 2.3]}
  URFD everyday clips that end on the floor, missed, %:
    {better: lower, target: 0, quick: [0, 0], full: [25, 25]}
  those of them who visibly stir, missed, %: {better: lower, target: 40, full: [44.2, 3]}
  rendered rolls from a bed, missed, %: {better: lower, full: [0, 12.5]}
  slow falls behind furniture, missed, %: {better: lower, full: [75, 8.4]}
presence:
  presence, right kind, % of time: {better: higher, target: 95, quick: [100, 1], full: [99.8, 1]}
  presence events in empty scenes: {better: lower, target: 0, quick: [0, 0], full: [0, 0]}
quantization:
  int8 against float, points lost: {better: lower, target: 1, quick: [7.7, 7.7], full: [0.41, 0.42]}
tamper:
  covered found: &found {better: higher, target: 10, quick: [1, 0], full: [10, 0]}
  blurred found: *found
  moved found: *found
  frozen found: *found
  alarms when the light goes: {better: lower, target: 0, quick: [0, 0], full: [0, 0]}
  alarms in untouched clips: {better: lower, target: 0, full: [0, 0]}
teaching:
  3 taught actions, %: {better: higher, target: 90, quick: [93.3, 6.7], full: [93.3, 3.4]}
  6 taught actions, %: {better: higher, target: 75, full: [70, 1.7]}
  KTH gestures on the spot, %: {better: higher, target: 85, quick: [83.3, 8.4], full: [83.3, 8.4]}
  rendered gestures on the spot, missed, %: {better: lower, target: 15, quick: [0, 33.4], full: [0, 3.4]}
throng:
  falls found among 50 rendered walkers, %:
    {better: higher, target: 90, quick: [100, 0], full: [70, 10]}
  false falls and fights among 50 rendered walkers:
    {better: lower, quick: [0, 1], full: [0, 1]}
tracking:
  TUD-Stadtmitte HOTA: {better: higher, target: 0.215, quick: [0.367, 0.02], full: [0.367, 0.02]}
  TUD-Stadtmitte IDF1: {better: higher, quick: [0.62, 0.03], full: [0.62, 0.03]}
  PETS09-S2L1 HOTA: {better: higher, target: 0.433, full: [0.528, 0.02]}
  PETS09-S2L1 IDF1: {better: higher, target: 0.75, full: [0.778, 0.03]}
  rendered walkers found at 4:3, %: {better: higher, quick: [100, 33.4], full: [100, 6.7]}
  rendered walkers found at 32:9, %: {better: higher, target: 80, quick: [100, 33.4], full: [100, 6.7]}
uneventful:
  falls and fights in uneventful scenes: {better: lower, target: 1, quick: [0, 1], full: [1, 1]}
  tamper alarms in the same scenes: {better: lower, target: 0, quick: [0, 0], full: [0, 0]}
  falls in upcam's uneventful hours: {better: lower, target: 1, quick: [0, 0], full: [1, 1]}
  fights in upcam's uneventful hours: {better: lower, target: 0, quick: [0, 0], full: [0, 1]}
  URFD falls found at 128x64 and 5 fps, %: {better: higher, target: 50, full: [75, 1.7]}
