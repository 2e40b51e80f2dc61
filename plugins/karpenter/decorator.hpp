#pragma once

#include "plugins/aws/session.hpp"

namespace bivy::karpenter {

/// A kind that does what a plain AWS kind does, except where a subclass overrides it.
class Decorator : public sdk::Removable<aws::Session> {
 public:
  explicit Decorator(std::unique_ptr<Removable> plain) : plain_(std::move(plain)) {}

  KindInfo info() const override { return plain_->info(); }

  Result<Observation> decodeAndCreate(aws::Session& session,
                                      const CreateRequest& request) const override {
    return plain_->decodeAndCreate(session, request);
  }

  Result<Observation> decodeAndObserve(aws::Session& session,
                                       const StatusRequest& request) const override {
    return plain_->decodeAndObserve(session, request);
  }

  bool decodeAndCompare(const JsonObject& from, const JsonObject& to) const override {
    return plain_->decodeAndCompare(from, to);
  }

  Result<UpdateStep> decodeAndUpdate(aws::Session& session,
                                     const UpdateRequest& request) const override {
    return plain_->decodeAndUpdate(session, request);
  }

  Result<std::vector<Found>> list(aws::Session& session, const aws::UidFilter& uid) const override {
    return plain_->list(session, uid);
  }

 protected:
  std::unique_ptr<Removable> plain_;
};

}  // namespace bivy::karpenter
