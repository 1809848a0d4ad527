#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <set>

#include "treadle/image.h"
#include "treadle/video.h"

namespace treadle {
namespace {

constexpr float kWidth = 140, kHeight = 36, kScreen = 1200;

struct Plate {
  std::string text;
  float x, y, dx, dy;
};

// A detector with noise, which sees only what the screen's edges and a wall leave of a plate, and sees two plates that
// touch as one; and a reader that gets the characters in view, and a fifth of the time gets one wrong.
class Scene {
 public:
  Scene(unsigned seed, std::vector<Plate> plates, float wall_left, float wall_right)
      : random_(seed), plates_(std::move(plates)), wall_left_(wall_left), wall_right_(wall_right) {}

  Findings next() {
    Findings found;
    for (Plate& plate : plates_) {
      plate.x += plate.dx;
      plate.y += plate.dy;
      add(found, plate, std::max(plate.x, 0.F), std::min(plate.x + kWidth, wall_left_));
      add(found, plate, std::max(plate.x, wall_right_), std::min(plate.x + kWidth, kScreen));
    }
    std::ranges::shuffle(found, random_);
    return found;
  }

 private:
  void add(Findings& found, const Plate& plate, float left, float right) {
    if (right - left < 20) return;
    const auto noisy = [&](float at) { return at + std::normal_distribution<float>(0, 0.7F)(random_); };
    const auto first = static_cast<size_t>(std::lround((left - plate.x) / 20));
    std::string text = plate.text.substr(first, std::lround((right - plate.x) / 20) - first);
    if (random_() % 5 == 0) text[random_() % text.size()] = static_cast<char>('a' + random_() % 26);
    std::array box{noisy(left), noisy(plate.y), noisy(right), noisy(plate.y + kHeight)};
    for (Finding& other : found) {
      const std::array edges = bounds_of(*other.box);
      if (box[0] > edges[2] || edges[0] > box[2] || box[1] > edges[3] || edges[1] > box[3]) continue;
      other.box = corners_of(std::min(box[0], edges[0]), std::min(box[1], edges[1]), std::max(box[2], edges[2]),
                             std::max(box[3], edges[3]));
      other.parts[0].text = "merged";
      return;
    }
    found.push_back({"plate", 0, 0.9F, std::apply(corners_of, box), {{.text = text, .score = 0.95F}}});
  }

  std::mt19937 random_;
  std::vector<Plate> plates_;
  float wall_left_, wall_right_;
};

struct Outcome {
  std::multiset<std::string> texts;
  int sightings = 0, readings = 0;
};

Outcome track(Scene scene, int frames) {
  Tracker tracker;
  Outcome outcome;
  for (int frame = 0; frame < frames; ++frame) {
    Findings found = scene.next();
    tracker.follow(found);
    for (Finding& object : found) {
      const bool reads = tracker.needs_reading(object);
      if (!reads) object.parts.clear();
      tracker.vote(object, reads);
      ++outcome.sightings;
      outcome.readings += reads;
    }
  }
  tracker.end_all();
  for (const Track& ended : tracker.take_ended()) outcome.texts.insert(ended.finding.parts.at(0).text);
  return outcome;
}

TEST(Tracker, PlatesThatCrossAndPassBehindAWallKeepOneIdAndGetTheirTexts) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    const auto speed = static_cast<float>(4 + seed % 10 * 2), wall = static_cast<float>(10 + seed % 7 * 35);
    const std::vector<Plate> plates{{"AB12CDE", -kWidth, 100, speed, 0.2F},
                                    {"XY98ZWV", kScreen, 105 + static_cast<float>(seed % 4 * 8), -speed, 0},
                                    {"KL55MNO", 100, 400, speed / 2 + 2, -0.1F}};
    const Outcome outcome = track(Scene(seed, plates, 760, 760 + wall), static_cast<int>(1400 / speed));
    EXPECT_EQ(outcome.texts, (std::multiset<std::string>{"AB12CDE", "KL55MNO", "XY98ZWV"})) << seed;
  }
}

TEST(Tracker, AnObjectInPlainViewIsSeldomRead) {
  const Outcome outcome = track(Scene(1, {{"AB12CDE", 10, 100, 2, 0}}, kScreen, kScreen), 400);
  EXPECT_EQ(outcome.texts.count("AB12CDE"), 1U);
  EXPECT_LT(outcome.readings, outcome.sightings / 10);
}

TEST(Tracker, BoxesInsideAnObjectMoveWithItBetweenReadings) {
  Tracker tracker;
  int readings = 0;
  for (float x = 0; x < 100; x += 5) {
    Findings cars{{"car", 0, 1, corners_of(x, 0, x + 200, 100)}};
    tracker.follow(cars);
    const bool reads = tracker.needs_reading(cars[0]);
    if (reads) cars[0].parts = {{"plate", 0, 1, corners_of(x + 50, 60, x + 150, 90), {{"AB12"}}}};
    readings += reads;
    tracker.vote(cars[0], reads);
    EXPECT_NEAR((*cars[0].parts.at(0).box)[0].x, x + 50, 0.01);
  }
  EXPECT_EQ(readings, 3);
}

TEST(Tracker, AnObjectEndsOnceItHasLongBeenGone) {
  Tracker tracker;
  for (int frame = 0; frame < 100; ++frame) {
    Findings found(frame >= 5 && frame < 15, {.box = corners_of(0, 0, 50, 50)});
    tracker.follow(found);
  }
  const std::vector<Track> ended = tracker.take_ended();
  ASSERT_EQ(ended.size(), 1U);
  EXPECT_EQ(std::pair(ended[0].first_frame, ended[0].last_frame), (std::pair<int64_t, int64_t>(5, 14)));
}

}  // namespace
}  // namespace treadle
