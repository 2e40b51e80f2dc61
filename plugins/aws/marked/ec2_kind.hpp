#pragma once

#include "plugins/aws/ec2.hpp"
#include "plugins/aws/marked/kinds.hpp"

namespace bivy::aws::marked {

/// A kind of EC2 object. EC2 filters by tag, so strangers cost no calls.
class MarkedEc2Kind : public MarkedKind {
 public:
  /// `dateElement` is empty for a type whose objects have no date.
  explicit MarkedEc2Kind(const Ec2Type& type, const char* dateElement = "",
                         Duration typicalTime = {}, bool userNamed = false)
      : MarkedKind({type.kind, typicalTime, userNamed}), type_(type), dateElement_(dateElement) {}

 protected:
  /// Returns what EC2 shows under the id, or an element with no name.
  virtual Result<Xml> describeIt(Session& session, const std::string& id) const {
    return describeOne(session, type_, id);
  }

  /// Returns false for a marked object that is not removed by itself.
  virtual Result<bool> standsAlone(Session& /*session*/, const Object& /*object*/,
                                   const UidFilter& /*uid*/) const {
    return true;
  }

  Result<Objects> candidates(Session& session, const UidFilter& uid) const final {
    Objects objects;
    for (auto& each : BIVY_TRY(describeMarked(session, type_, uid))) {
      auto object = objectOf(std::move(each.object));
      if (object && BIVY_TRY(standsAlone(session, *object, uid))) objects.push_back(*object);
    }
    return objects;
  }

  Result<std::optional<Object>> read(Session& session, const std::string& id) const final {
    // The code that removes the object may ask for the same description.
    session.client.shareReads();
    return objectOf(BIVY_TRY(describeIt(session, id)));
  }

 private:
  std::optional<Object> objectOf(Xml shown) const {
    // Volumes have a status, and endpoints may spell their state with a capital.
    const auto state = shown.text("state") + shown.text("status");
    if (shown.name.empty() || state == "deleted" || state == "Deleted") return std::nullopt;
    Object object{shown.text(type_.idElement), ec2Tags(shown)};
    if (*dateElement_ != '\0') object.created = parseTime(shown.text(dateElement_));
    object.deleting = state == "deleting" || state == "Deleting";
    object.shown = std::move(shown);
    return object;
  }

  const Ec2Type& type_;
  const char* dateElement_;
};

}  // namespace bivy::aws::marked
