#include "plugins/eks/debris/reclaim_policies.hpp"

#include <algorithm>

namespace bivy::eks {
namespace {

using aws::Session;

constexpr std::size_t kLongestTagValue = 255;
/// How long the cluster's API may keep failing before it counts as one that cannot be asked.
constexpr Duration kRetryLimit = 30s;
/// How long an answer is remembered.
constexpr Duration kMemory = 1min;

/// The answer for the data of a cluster that gives none, as a tag can hold it.
std::string noAnswer(std::string_view why) {
  auto text = fmt::format("the cluster could not be asked for its reclaim policy ({})", why);
  if (text.size() > kLongestTagValue) text = text.substr(0, kLongestTagValue - 4) + "...)";
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return text;
}

/// Failures are timed for each type apart, as a cluster may answer for one and not for another.
std::string keyOf(const std::string& uid, const DataType& type) {
  return aws::joinId(uid, type.kind());
}

}  // namespace

ReclaimPolicyReader::ReclaimPolicyReader() : failures_(kRetryLimit) {}

Result<StringMap> ReclaimPolicyReader::answersFor(Session& session, const std::string& uid,
                                                  const std::string& cluster, const DataType& type,
                                                  const DataObjects& objects) {
  auto answers = recall(session.client.host().now(), objects);
  if (answers.size() == objects.size()) return answers;
  answers = BIVY_TRY(ask(session, uid, cluster, type, objects));
  failures_.reset(keyOf(uid, type));
  const std::scoped_lock lock(mutex_);
  for (const auto& [id, answer] : answers) answers_[id] = {answer, session.client.host().now()};
  return answers;
}

StringMap ReclaimPolicyReader::recall(Time now, const DataObjects& objects) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(answers_, [&](const auto& each) { return now - each.second.at > kMemory; });
  StringMap known;
  for (const auto& object : objects) {
    const auto entry = answers_.find(object.id);
    if (entry != answers_.end()) known[entry->first] = entry->second.answer;
  }
  return known;
}

Result<StringMap> ReclaimPolicyReader::ask(Session& session, const std::string& uid,
                                           const std::string& cluster, const DataType& type,
                                           const DataObjects& objects) {
  StringMap answers;
  const auto forAll = [&](const std::string& answer) {
    for (const auto& object : objects) answers[object.id] = answer;
    return answers;
  };
  const auto profiles = BIVY_TRY(aws::markedProfiles(session, uid));
  if (std::ranges::any_of(profiles, deletesAll, &aws::MarkedObject::object)) return forAll(kDelete);
  const auto connection = BIVY_TRY(connectTo(session, cluster));
  if (!connection || !session.markIn(connection->cluster.tags, uid)) {
    return forAll(noAnswer("it was not running"));
  }

  auto policies =
      connection->probe(kPersistentVolumes).and_then([&] { return type.policiesIn(*connection); });
  if (!policies) {
    const auto& error = policies.error();
    // Credentials that have expired say nothing about the cluster.
    if (error.aboutCredentials()) return Failure(error);
    if (!error.retryable() ||
        failures_.hasLastedTooLong(keyOf(uid, type), session.client.host().now())) {
      return forAll(noAnswer(error.message));
    }
    return refuse(ErrorClass::Transient, "{}; trying for {} before its data is set aside",
                  error.message, formatDuration(kRetryLimit));
  }
  for (const auto& object : objects) {
    answers[object.id] =
        policies->try_emplace(object.id, type.answerWithoutPolicy(object)).first->second;
  }
  return answers;
}

}  // namespace bivy::eks
