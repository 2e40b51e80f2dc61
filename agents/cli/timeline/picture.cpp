#include "agents/cli/timeline/picture.hpp"

#include "agents/cli/amounts.hpp"
#include "core/model/text.hpp"

#include <pugixml.hpp>

#include <array>
#include <sstream>

namespace bivy::timeline {
namespace {

using cli::describeTime;
using cli::shorten;

constexpr std::size_t kLongestLabel = 34;

std::string headingOf(const Stage& stage) {
  const auto* how = stage.ending == Ending::Done     ? "took"
                    : stage.ending == Ending::Failed ? "failed after"
                                                     : "is unfinished after";
  return printable(fmt::format("{} {} {}", titleOf(stage), how, describeTime(stage.length())));
}

std::string startOf(const Stage& stage) {
  return "from " + formatTime(std::chrono::floor<std::chrono::seconds>(stage.start));
}

std::string remarkOn(const Span& span) {
  return span.ending == Ending::Done ? "" : enumName(span.ending);
}

/// Returns how far into the stage a time is, from 0 to 1.
double shareOf(const Stage& stage, Time time) {
  return static_cast<double>((time - stage.start).count()) /
         static_cast<double>(std::max<Duration>(stage.length(), 1ms).count());
}

std::size_t widestLabel(const std::vector<Stage>& stages) {
  std::size_t widest = 0;
  for (const auto& stage : stages) {
    for (const auto& span : stage.spans) widest = std::max(widest, labelOf(span, stage).size());
  }
  return std::min(widest, kLongestLabel);
}

std::string barOf(const Span& span, const Stage& stage, std::size_t cells) {
  const auto cellAt = [&](Time time) {
    return static_cast<std::size_t>(std::lround(shareOf(stage, time) * static_cast<double>(cells)));
  };
  const auto first = std::min(cellAt(span.start), cells - 1);
  std::string bar(first, ' ');
  for (auto cell = first; cell < std::max(cellAt(span.end), first + 1); ++cell) {
    bar += span.critical ? "█" : "░";
  }
  return bar;
}

class Svg {
 public:
  explicit Svg(const std::vector<Stage>& stages)
      : left_(kMargin + 10 + kLetterWidth * static_cast<double>(widestLabel(stages))) {
    root_.append_attribute("xmlns") = "http://www.w3.org/2000/svg";
    root_.append_attribute("font-family") = "DejaVu Sans, Verdana, sans-serif";
    root_.append_attribute("font-size") = 12;
    root_.append_child("title").text() = "A timeline of bivy's work";
    auto background = addBox(0, 0, kWidth, 0, "#ffffff");
    for (const auto& stage : stages) addStage(stage);
    addLegend();
    background.attribute("height") = y_;
    root_.append_attribute("width") = kWidth;
    root_.append_attribute("height") = y_;
    root_.append_attribute("viewBox") = fmt::format("0 0 {} {}", kWidth, y_).c_str();
  }

  std::string text() const {
    std::ostringstream out;
    document_.save(out, " ", pugi::format_indent | pugi::format_no_declaration);
    return std::move(out).str();
  }

 private:
  static constexpr double kWidth = 900;
  static constexpr double kMargin = 16;
  /// The time of a span that ends with its stage is written here.
  static constexpr double kRightRoom = 130;
  static constexpr double kLetterWidth = 7;
  static constexpr double kRow = 17;
  static constexpr std::size_t kLongestMessage = 120;
  static constexpr const char* kInk = "#1f2933";
  static constexpr const char* kFaint = "#616e7c";
  static constexpr const char* kCritical = "#1d63c4";
  static constexpr const char* kOther = "#b6c2cf";
  static constexpr const char* kFailed = "#c62828";

  static void set(pugi::xml_node node, const char* name, double value) {
    node.append_attribute(name) = fmt::format("{:g}", std::round(value * 10) / 10).c_str();
  }

  pugi::xml_node addBox(double x, double y, double width, double height, const char* colour) {
    auto box = root_.append_child("rect");
    set(box, "x", x);
    set(box, "y", y);
    set(box, "width", width);
    set(box, "height", height);
    box.append_attribute("fill") = colour;
    return box;
  }

  pugi::xml_node addText(double x, const std::string& text, const char* colour,
                         const char* anchor = nullptr) {
    auto node = root_.append_child("text");
    set(node, "x", x);
    set(node, "y", y_ + 12);
    node.append_attribute("fill") = colour;
    if (anchor != nullptr) node.append_attribute("text-anchor") = anchor;
    node.text() = text.c_str();
    return node;
  }

  double xOf(const Stage& stage, Time time) const {
    return left_ + shareOf(stage, time) * (kWidth - kRightRoom - left_);
  }

  /// Returns a round step that gives at most eight lines.
  static Duration gridStep(Duration length) {
    constexpr std::array<Duration, 19> kSteps{10ms,  20ms,  50ms, 100ms, 200ms, 500ms, 1s,
                                              2s,    5s,    10s,  30s,   1min,  2min,  5min,
                                              10min, 30min, 1h,   2h,    6h};
    const auto* step =
        std::ranges::find_if(kSteps, [&](Duration each) { return length < 8 * each; });
    return step == kSteps.end() ? std::chrono::ceil<std::chrono::days>(length / 8) : *step;
  }

  void addGrid(const Stage& stage) {
    const auto step = gridStep(stage.length());
    for (Duration at{}; at <= stage.length(); at += step) {
      const auto x = xOf(stage, stage.start + at);
      const auto label = at < 10s ? fmt::format("{:g}s", std::chrono::duration<double>(at).count())
                                  : formatDuration(at);
      addText(x, label, kFaint, "middle");
      addBox(x, y_ + kRow, 1, kRow * static_cast<double>(stage.spans.size()), "#e4e7eb");
    }
    y_ += kRow;
  }

  void addSpan(const Span& span, const Stage& stage) {
    const auto* ink = span.critical ? kInk : kFaint;
    const auto* fill = span.ending == Ending::Failed ? kFailed : span.critical ? kCritical : kOther;
    const auto x = xOf(stage, span.start);
    const auto width = std::max(xOf(stage, span.end) - x, 2.0);
    addText(left_ - 10, shorten(labelOf(span, stage), kLongestLabel), ink, "end");
    addBox(x, y_ + 2, width, kRow - 5, fill).append_child("title").text() =
        printable(labelOf(span, stage) + (span.message.empty() ? "" : ": " + span.message)).c_str();
    addText(x + width + 5, fmt::format("{} {}", describeTime(span.length()), remarkOn(span)), ink);
    y_ += kRow;
  }

  void addStage(const Stage& stage) {
    addText(kMargin, shorten(headingOf(stage), 80), kInk).append_attribute("font-weight") = "bold";
    addText(kWidth - kMargin, startOf(stage), kFaint, "end");
    y_ += kRow + 3;
    if (!stage.message.empty()) {
      addText(kMargin, shorten(stage.message, kLongestMessage), kFailed);
      y_ += kRow + 3;
    }
    if (!stage.spans.empty()) addGrid(stage);
    for (const auto& span : stage.spans) addSpan(span, stage);
    y_ += kRow;
  }

  void addLegend() {
    double x = kMargin;
    for (const auto& [colour, meaning] :
         {std::pair{kCritical, "critical path"}, {kOther, "other work"}, {kFailed, "failed"}}) {
      addBox(x, y_ + 2, kRow - 5, kRow - 5, colour);
      addText(x + kRow, meaning, kFaint);
      x += 120;
    }
    y_ += kRow + kMargin;
  }

  pugi::xml_document document_;
  pugi::xml_node root_ = document_.append_child("svg");
  double left_;
  double y_ = kMargin;
};

}  // namespace

std::string drawText(const std::vector<Stage>& stages, std::size_t columns) {
  constexpr std::size_t kBesideLabelAndBar = 2 + 2 * 8 + 2 + 11;
  const auto width = std::max<std::size_t>(widestLabel(stages), 4);
  const auto cells =
      std::clamp<std::size_t>(columns - std::min(columns, width + kBesideLabelAndBar), 10, 60);
  std::string text;
  for (const auto& stage : stages) {
    text += fmt::format("{}, {}\n", headingOf(stage), startOf(stage));
    if (!stage.message.empty()) text += fmt::format("  {}\n", printable(stage.message));
    if (!stage.spans.empty())
      text += fmt::format("  {:{}} {:>7} {:>7}\n", "PART", width, "START", "TOOK");
    for (const auto& span : stage.spans) {
      auto line = fmt::format("{} {:{}} {:>7} {:>7}  {} {}", span.critical ? '*' : ' ',
                              shorten(labelOf(span, stage), kLongestLabel), width,
                              describeTime(span.start - stage.start), describeTime(span.length()),
                              barOf(span, stage, cells), remarkOn(span));
      line.erase(line.find_last_not_of(' ') + 1);
      text += line + '\n';
    }
    text += '\n';
  }
  return text + "* is the critical path: each of these waited for the one before.\n";
}

std::string drawSvg(const std::vector<Stage>& stages) { return Svg(stages).text(); }

}  // namespace bivy::timeline
