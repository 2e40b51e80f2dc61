#include "plugins/aws/marked/services/services.hpp"
#include "plugins/terraform/review/coverage.hpp"
#include "plugins/terraform/review/review.hpp"

#include <algorithm>

namespace bivy::terraform {
namespace {

namespace services = aws::services;

/// Turns `module.a.provider["registry.terraform.io/hashicorp/aws"].east` into `hashicorp/aws`.
std::string providerIn(std::string_view address) {
  constexpr std::string_view kOpening = "provider[\"";
  const auto start = address.find(kOpening);
  if (start == std::string_view::npos) return {};
  address.remove_prefix(start + kOpening.size());
  return withoutRegistry(address.substr(0, address.find('"')));
}

std::vector<Object> objectsIn(const Json& tfstate) {
  std::vector<Object> objects;
  for (const auto* resource : valuesAt(tfstate, "resources")) {
    if (textAt(*resource, "mode") != "managed") continue;
    for (const auto* instance : valuesAt(*resource, "instances")) {
      auto& object = objects.emplace_back(Object{
          .address = fmt::format("{}.{}", textAt(*resource, "type"), textAt(*resource, "name")),
          .type = textAt(*resource, "type"),
          .provider = providerIn(textAt(*resource, "provider"))});
      for (const auto* values : valuesAt(*instance, "attributes")) object.values = *values;
    }
  }
  return objects;
}

/// A queue's URL begins with the host that was asked for it, so only its path counts.
std::string withoutHost(const std::string& id) {
  if (!id.starts_with("https://") && !id.starts_with("http://")) return id;
  return id.substr(std::min(id.size(), id.find('/', id.find("//") + 2)));
}

std::string nameOf(const Object& object, const RemovableType& type) {
  std::string name;
  for (const auto attribute : split(type.id, '/')) {
    name += (name.empty() ? "" : "/") + object.text(attribute);
  }
  return name;
}

}  // namespace

Result<State> State::read(const Json& tfstate) {
  const auto version = valuesAt(tfstate, "version");
  if (version.size() != 1 || *version[0] != Json(4)) {
    return refuse(ErrorClass::Fatal,
                  "the state is not in version 4 of the format; if the module encrypts its state, "
                  "remove its encryption block");
  }
  const auto objects = objectsIn(tfstate);
  Coverage coverage(objects, nullptr);
  State state;
  state.empty_ = objects.empty();
  for (const auto& object : objects) {
    state.resources_.insert(object.address);
    state.goesByMarks_ = state.goesByMarks_ && coverage.of(object) == Cover::Whole;
    const auto* type = removableType(object);
    // A type that bivy does not know may still show in the listing of a kind that it does.
    if (type == nullptr) state.ids_.insert(object.text("arn"));
    if (type == nullptr) continue;
    if (type->kind.empty()) {
      state.ids_.insert({withoutHost(object.text("id")), object.text("arn")});
    } else {
      state.named_.insert({std::string(type->kind), nameOf(object, *type)});
    }
    for (const auto path : split(kMadeObjects, ' ')) {
      for (const auto& id : object.texts(path)) state.ids_.insert(id);
    }
    if (isOneOf(object, "cloudformation_stack")) state.unreadStacks_.insert(object.text("id"));
  }
  return state;
}

Result<> State::readStacks(aws::Session& session) {
  const auto isHere = [&](const std::string& arn) {
    const auto fields = split(arn, ':');
    return fields.size() > 3 && fields[3] == session.client.identity().region;
  };
  for (auto stack = std::ranges::find_if(unreadStacks_, isHere); stack != unreadStacks_.end();
       stack = std::ranges::find_if(unreadStacks_, isHere)) {
    const auto contents =
        session.client.queryAll(aws::kCloudFormation, "ListStackResources", {{"StackName", *stack}},
                                "StackResourceSummaries");
    // CloudFormation has no code for a stack that it does not know.
    if (!contents && !(contents.error().code == "ValidationError" &&
                       contents.error().message.ends_with("does not exist"))) {
      return Failure(contents.error());
    }
    unreadStacks_.erase(stack);
    for (const auto& each : contents.value_or(std::vector<aws::Xml>())) {
      const auto& id = each.text("PhysicalResourceId");
      if (id.empty()) continue;
      if (each.text("ResourceType") == "AWS::CloudFormation::Stack") unreadStacks_.insert(id);
      // The id of a cluster's member has a bar where bivy has a slash.
      auto name = withoutHost(id);
      std::ranges::replace(name, '|', '/');
      stackContents_.insert(std::move(name));
    }
  }
  return {};
}

bool State::has(const std::string& type) const {
  return std::ranges::any_of(
      resources_, [&](const auto& resource) { return resource.starts_with(type + '.'); });
}

bool State::mayHave(std::string_view address) const {
  return std::ranges::any_of(resources_, [&](const auto& resource) {
    return address.find(resource) != std::string_view::npos;
  });
}

bool State::holds(const Found& found) const {
  if (found.unmarked) return false;
  const auto id = withoutHost(found.id);
  if (isNamedKind(found.kind) ? named_.contains({found.kind, id}) : ids_.contains(id)) return true;
  if (found.kind == services::kStack) return false;
  return !unreadStacks_.empty() || stackContents_.contains(id) ||
         (id.starts_with("arn:") && stackContents_.contains(id.substr(id.find_last_of(":/") + 1)));
}

}  // namespace bivy::terraform
