#pragma once

#include "plugins/aws/eks/members.hpp"

namespace bivy::eks {

/// The members of `LaunchTemplateData` that every managed node group gets.
inline aws::Params metadataOptions(bool allowImdsV1, bool disablePodImds = false) {
  // Two hops let pods reach the metadata service, as add-ons that use the node's role must.
  return {{"MetadataOptions.HttpTokens", allowImdsV1 ? "optional" : "required"},
          {"MetadataOptions.HttpPutResponseHopLimit", disablePodImds ? "1" : "2"},
          aws::kNoTagsInMetadata};
}

/// The launch template of a node group. `Spec` has `tags`. An update makes a new version, which the
/// output `version` then names.
template <class Spec>
class GroupTemplate : public sdk::Kind<aws::Session, Spec> {
 protected:
  /// `holds` names the kinds that the template is removed before.
  GroupTemplate(const char* kind, std::vector<ObjectRef> holds)
      : kind_(kind), holds_(std::move(holds)) {}

  /// Reads the templates for a listing. A provider that also reads templates for another kind
  /// overrides this to send the same request, which the listing then sends only once.
  virtual Result<std::vector<aws::MarkedObject>> describe(aws::Session& session,
                                                          const aws::UidFilter& uid) const {
    return aws::describeMarked(session, aws::kTemplates, uid);
  }

  /// The members of `LaunchTemplateData`.
  virtual Result<aws::Params> data(aws::Session& session, const Spec& spec,
                                   const PartRequest& request) const = 0;

 private:
  Result<aws::Params> paramsFor(aws::Session& session, const Spec& spec,
                                const PartRequest& request) const {
    aws::Params params{{"ClientToken", request.token}};
    for (const auto& [name, value] : BIVY_TRY(data(session, spec, request))) {
      params.emplace("LaunchTemplateData." + name, value);
    }
    return params;
  }

  KindInfo info() const final { return {.name = kind_, .takesToken = true}; }

  Result<Observation> create(aws::Session& session, const Spec& spec,
                             const CreateRequest& request) const final {
    auto params = BIVY_TRY(paramsFor(session, spec, request));
    params.emplace("LaunchTemplateName", aws::nameOf(request.mark));
    auto made =
        BIVY_TRY(aws::createMarked(session, aws::kTemplates, withoutTerms(request.mark),
                                   {"CreateLaunchTemplate", params, "launchTemplate", spec.tags}));
    // EKS refuses a template that reads do not show yet.
    made.state = Presence::Pending;
    return made;
  }

  Result<Observation> status(aws::Session& session, const Spec& /*spec*/,
                             const StatusRequest& request) const final {
    const auto marked = BIVY_TRY(aws::describeMarked(session, aws::kTemplates, request.mark.uid));
    for (const auto& found : partsAmong(marked)) {
      if (request.id.empty() ? aws::sameAttempt(found.mark, request.mark)
                             : found.id == request.id) {
        return Observation{Presence::Ready, found.id};
      }
    }
    return Observation{Presence::Absent};
  }

  bool canUpdate(const Spec& from, const Spec& to) const override {
    return aws::differOnlyInTags(from, to);
  }

  Result<UpdateStep> update(aws::Session& session, const sdk::SpecChange<Spec>& change,
                            const UpdateRequest& request) const final {
    const auto shown = BIVY_TRY(aws::describeTemplate(session, request.id));
    if (shown.name.empty()) return aws::absent();
    auto step = BIVY_TRY(aws::updateTags(session, aws::ec2Tags(shown), change, request,
                                         aws::ec2TagWriter(session, request.id)));
    if (step.state != Presence::Ready) return step;
    if (const auto& version = request.operation; !version.empty()) {
      // EKS refuses a version that reads do not show yet.
      if (std::stoi(shown.text("latestVersionNumber")) < std::stoi(version)) {
        return sdk::updating("", version);
      }
      return UpdateStep{sdk::updated({{"version", version}}), version};
    }

    auto params = BIVY_TRY(paramsFor(session, change.to, request));
    bool differs = false;
    for (const auto& spec : change.from)
      differs |= BIVY_TRY(paramsFor(session, spec, request)) != params;
    if (!differs) return step;
    params.emplace("LaunchTemplateId", request.id);
    const auto made =
        BIVY_TRY(session.client.query(aws::kEc2, "CreateLaunchTemplateVersion", params));
    return sdk::updating("", made.text("launchTemplateVersion/versionNumber"));
  }

  Result<std::vector<Found>> list(aws::Session& session, const aws::UidFilter& uid) const final {
    return partsAmong(BIVY_TRY(describe(session, uid)));
  }

  std::vector<Found> partsAmong(const std::vector<aws::MarkedObject>& templates) const {
    std::vector<Found> found;
    for (const auto& [object, mark] : templates) {
      // The copy that EKS makes of a template is its own to delete, whatever tags it is given.
      if (object.text("launchTemplateName") != aws::nameOf(mark)) continue;
      found.push_back({.kind = kind_,
                       .id = object.text(aws::kTemplates.idElement),
                       .mark = withoutTerms(mark),
                       .before = holds_});
    }
    return found;
  }

  Result<Removal> destroy(aws::Session& session, const DestroyRequest& request) const final {
    return aws::deleteTemplate(session, request.id);
  }

  const char* kind_;
  std::vector<ObjectRef> holds_;
};

}  // namespace bivy::eks
