#include "vision/page_reader.h"

#include "vision/boxes.h"

namespace treadle::core::vision {
namespace {

// A box that is this much longer than it is thick holds a line that runs along it.
constexpr float kClearAspect = 2;
// The aspects of a box around a lone "1", and around two characters that run across the page's lines.
constexpr float kNarrowestCharacter = 0.4F, kShortestCrossing = 1.4F;
// A page's direction is tried on a few lines that are long enough to tell, and short enough to be cheap.
constexpr size_t kProbes = 3;
constexpr float kProbeAspect = 10;
// Merits: one that needs no second opinion, and what a line must gain to be read against its page's direction.
constexpr float kSure = 0.9F, kClearGain = 0.05F;
// A line is read the other ways too if its merit falls short of 1 by twice what the page's better lines do, and this.
constexpr float kDoubt = 0.07F;
// Angle models are trained on this shape.
constexpr float kAngleAspect = 4;

struct Line {
  Corners box(int quarters) const { return turned(*finding->box, quarters); }
  float aspect(int quarters) const { return width_of(box(quarters)) / std::max(height_of(box(quarters)), 1.F); }

  // The reader's confidence, which is also high where it finds next to nothing, times how much of the line it explains.
  float merit(int quarters) const {
    if (!readings[quarters] || readings[quarters]->empty()) return 0;
    const Finding& reading = readings[quarters]->front();
    const auto characters = std::ranges::count_if(reading.text, [](char c) { return (c & 0xc0) != 0x80 && c != ' '; });
    const float explained = static_cast<float>(characters) / std::max(aspect(quarters) / 2, 1.F);
    return std::fmax(reading.score * std::min(explained, 1.F), 0.F);
  }

  const Image* image;
  Finding* finding;
  int turn = 0;  // the best guess, in quarters clockwise
  std::array<std::optional<Findings>, 4> readings;
};

struct Sheet {
  std::vector<Line> lines;
  int axis = 0;  // 1 if most lines run up or down
  std::vector<Line*> probes;
};

// Readings that are wanted, of all pages, so that they share the engine's calls.
class Queue {
 public:
  explicit Queue(Stage& reader) : reader_(reader) {}

  void add(Line& line, int quarters) {
    std::optional<Findings>& reading = line.readings[quarters % 4];
    if (reading) return;
    crops_.push_back({*line.image, line.box(quarters)});
    places_.push_back(&reading.emplace());
  }

  void read() {
    std::vector<Findings> found = reader_.run(crops_);
    for (size_t i = 0; i < found.size(); ++i) *places_[i] = std::move(found[i]);
    crops_.clear();
    places_.clear();
  }

 private:
  Stage& reader_;
  std::vector<Crop> crops_;
  std::vector<Findings*> places_;
};

// Lines run rightwards or downwards, along their boxes; short ones as the rest of the page does.
Sheet first_guess(const Page& page) {
  Sheet sheet;
  std::array<float, 2> lengths{};
  for (Finding& finding : *page.lines) {
    if (!finding.box) continue;
    const Line& line = sheet.lines.emplace_back(&page.image, &finding);
    for (const int axis : {0, 1})
      if (line.aspect(axis) >= kClearAspect) lengths[axis] += width_of(line.box(axis));
  }
  sheet.axis = lengths[1] > lengths[0];
  for (Line& line : sheet.lines) {
    line.turn = line.aspect(1 - sheet.axis) >= kClearAspect ? 1 - sheet.axis : sheet.axis;
    if (line.turn == sheet.axis) sheet.probes.push_back(&line);
  }
  std::ranges::stable_sort(sheet.probes, {}, [](const Line* line) {
    return std::abs(std::log(std::max(line->aspect(line->turn), 1.F) / kProbeAspect));
  });
  sheet.probes.resize(std::min(sheet.probes.size(), kProbes));
  return sheet;
}

void turn_over(Sheet& sheet) {
  for (Line& line : sheet.lines)
    if (line.turn % 2 == sheet.axis) line.turn = (line.turn + 2) % 4;
}

// Of the probes, turned by these quarters from their best guess.
float probe_merit(const Sheet& sheet, int quarters) {
  float sum = 0;
  for (const Line* line : sheet.probes) sum += line->merit((line->turn + quarters) % 4);
  return sum / static_cast<float>(std::max<size_t>(sheet.probes.size(), 1));
}

void check_by_reading(std::span<Sheet> sheets, Queue& queue) {
  for (const Sheet& sheet : sheets)
    for (Line* line : sheet.probes) queue.add(*line, line->turn);
  queue.read();
  for (const Sheet& sheet : sheets)
    if (probe_merit(sheet, 0) < kSure)
      for (Line* line : sheet.probes) queue.add(*line, line->turn + 2);
  queue.read();
  for (Sheet& sheet : sheets)
    if (probe_merit(sheet, 2) > probe_merit(sheet, 0) + kClearGain) turn_over(sheet);
}

Corners middle_of(const Corners& box, float share) {
  const auto towards = [part = (1 - share) / 2](const Point& from, const Point& to) {
    return Point{from.x + part * (to.x - from.x), from.y + part * (to.y - from.y)};
  };
  return {towards(box[0], box[1]), towards(box[1], box[0]), towards(box[2], box[3]), towards(box[3], box[2])};
}

// Lines of which the model is not sure go with most of the others.
void guess_by_model(std::span<Sheet> sheets, Stage& angle) {
  std::vector<Crop> crops;
  for (const Sheet& sheet : sheets)
    for (const Line& line : sheet.lines)
      crops.push_back(
          {*line.image, middle_of(line.box(line.turn), std::min(kAngleAspect / line.aspect(line.turn), 1.F))});
  const std::vector<Findings> verdicts = angle.run(crops);
  auto verdict = verdicts.begin();
  for (Sheet& sheet : sheets) {
    float lead = 0;
    auto own = verdict;
    for (const Line& line : sheet.lines) {
      const Finding& said = (own++)->at(0);
      if (line.turn == sheet.axis) lead += (said.class_id == 1 ? 1.F : -1.F) * (said.score - 0.5F);
    }
    if (lead > 0) turn_over(sheet);
    for (Line& line : sheet.lines)
      if (const Finding& said = (verdict++)->at(0); said.score >= kSure && line.aspect(line.turn) >= kClearAspect)
        line.turn = line.turn % 2 + 2 * said.class_id;
  }
}

void add_doubts(Sheet& sheet, Queue& queue) {
  std::vector<float> merits;
  for (const Line& line : sheet.lines) merits.push_back(line.merit(line.turn));
  std::ranges::sort(merits);
  // On a poor scan every line reads badly, and reading them all twice would gain nothing.
  const float usual = merits.size() > kProbes ? std::max(merits[merits.size() * 3 / 4], 0.75F) : 1;
  for (Line& line : sheet.lines) {
    // Nothing says which way a line runs that crosses the others.
    if (line.turn % 2 == sheet.axis && line.merit(line.turn) >= 1 - 2 * (1 - usual) - kDoubt) continue;
    for (int quarters = 0; quarters < 4; ++quarters) {
      const float least = quarters % 2 == sheet.axis ? kNarrowestCharacter : kShortestCrossing;
      if (line.aspect(quarters) >= least) queue.add(line, quarters);
    }
  }
}

void settle(Line& line, int axis) {
  int best = line.turn;
  float needed = line.merit(best) + (best % 2 == axis ? kClearGain : 0);
  for (int quarters = 0; quarters < 4; ++quarters) {
    // A character or two look like some other ones at any turn, so there only a sure reading counts.
    const float least = line.aspect(quarters) < kClearAspect ? kSure : 0;
    if (line.merit(quarters) <= std::max(needed, least)) continue;
    best = quarters;
    needed = line.merit(quarters);
  }
  line.finding->box = line.box(best);
  line.finding->parts = std::move(*line.readings[best]);
}

}  // namespace

void read_turned_lines(std::span<const Page> pages, Stage* angle, Stage& reader) {
  std::vector<Sheet> sheets;
  for (const Page& page : pages) sheets.push_back(first_guess(page));
  Queue queue(reader);
  if (angle) guess_by_model(sheets, *angle);
  check_by_reading(sheets, queue);
  for (Sheet& sheet : sheets)
    for (Line& line : sheet.lines) queue.add(line, line.turn);
  queue.read();
  for (Sheet& sheet : sheets) add_doubts(sheet, queue);
  queue.read();
  for (Sheet& sheet : sheets)
    for (Line& line : sheet.lines) settle(line, sheet.axis);
}

}  // namespace treadle::core::vision
