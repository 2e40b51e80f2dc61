#include "core/engine/schedule.hpp"

namespace bivy {

void Schedule::add(const std::string& uid, const std::string& lane) {
  const auto entry = lanes_.try_emplace(lane).first;
  ++entry->second.reconcilers;
  places_.emplace(uid, Place{entry, entry->second.queue.end()});
}

void Schedule::remove(const std::string& uid) {
  const auto [entry, turn, calls] = places_.extract(uid).mapped();
  auto& lane = entry->second;
  if (turn != lane.queue.end()) lane.queue.erase(turn);
  lane.calls -= calls;
  if (--lane.reconcilers == 0) lanes_.erase(entry);
}

void Schedule::request(const std::string& uid, Instant at) {
  auto& place = places_.at(uid);
  auto& queue = place.lane->second.queue;
  const bool queued = place.turn != queue.end();
  if (at >= (queued ? place.turn->first : Instant::max())) return;
  if (queued) queue.erase(place.turn);
  place.turn = queue.emplace(at, uid);
}

void Schedule::setCallsOut(const std::string& uid, int calls) {
  auto& place = places_.at(uid);
  place.lane->second.calls += calls - place.calls;
  place.calls = calls;
}

Instant Schedule::next() const {
  auto next = Instant::max();
  for (const auto& [name, lane] : lanes_) {
    if (lane.queue.empty() || lane.calls >= callsPerLane_) continue;
    next = std::min(next, lane.queue.begin()->first);
  }
  return next;
}

std::vector<std::string> Schedule::takeDue(Instant now) {
  std::vector<std::string> due;
  for (auto& [name, lane] : lanes_) {
    auto& queue = lane.queue;
    // Most turns make one call.
    for (int room = callsPerLane_ - lane.calls; room > 0; --room) {
      if (queue.empty() || queue.begin()->first > now) break;
      due.push_back(std::move(queue.extract(queue.begin()).mapped()));
      places_.at(due.back()).turn = queue.end();
    }
  }
  return due;
}

}  // namespace bivy
