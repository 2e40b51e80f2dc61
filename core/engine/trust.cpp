#include "core/engine/trust.hpp"

#include <bivy/host.hpp>

namespace bivy {
namespace {

Failure notAllowed(std::string_view what, std::string_view power) {
  return refuse(ErrorClass::Denied,
                "{}, and another machine wrote its record; if you trust that, pass --allow {}",
                what, power);
}

Failure programsNotAllowed(const std::string& provider) {
  return notAllowed(fmt::format("the provider {} runs programs", provider), provider);
}

Result<> checkPermitted(const Services& services, const Record& record, Programs programs) {
  const auto permitted = services.permit ? services.permit(record, programs) : Result<>();
  return permitted ? permitted : programsRefused(permitted.error().message);
}

bool isOurs(const Services& services, const Record& record) {
  const auto ours = services.store.authorship(record.uid);
  return ours.document && ours.journal;
}

Result<> refuseFiles(const ResolvedConfig& config, const Provider& provider) {
  const auto fields = fileFields(config, provider);
  return fields.empty() ? Result<>() : notAllowed(fields.front() + " names a file", "files");
}

Result<> checkProvider(const Services& services, const Record& record, const std::string& name,
                       Programs programs) {
  if (!contains(services.allowed.providers, name) && !isOurs(services, record)) {
    return programsRefused(programsNotAllowed(name).value().message);
  }
  return checkPermitted(services, record, programs);
}

}  // namespace

Result<> checkAllowWord(const std::string& word, std::vector<std::string> powers,
                        const std::vector<std::string>& providers) {
  // Released settings say `local`, whether or not that plugin is installed.
  if (word == "local" || contains(powers, word) || contains(providers, word)) return {};
  const auto listed = join(powers);
  powers.insert(powers.end(), providers.begin(), providers.end());
  return refuse(ErrorClass::Invalid, "expected {} or an installed provider ({}), not \"{}\"{}",
                listed, join(providers), word, didYouMean(word, powers));
}

Result<Provider*> providerFor(const Services& services, const Record& record) {
  auto* provider = BIVY_TRY(services.providers.find(record.spec().provider));
  const auto& description = provider->description();
  if (!description.runsPrograms.value_or(false)) return provider;
  if (record.deletion() && description.destroysWithoutPrograms) return provider;
  BIVY_TRY(checkProvider(services, record, description.name, Programs::OfPlugin));
  return provider;
}

Result<> checkPrograms(const Services& services, const Record& record, const Provider& provider) {
  return checkProvider(services, record, provider.description().name, Programs::ThroughHost);
}

bool mayRunHooks(const Services& services, const Record& record) {
  // A hook is given the outputs, and a kubeconfig among them may name a program.
  return services.allowed.hooks || isOurs(services, record);
}

Result<> checkHooksPermitted(const Services& services, const Record& record) {
  return checkPermitted(services, record, Programs::Hooks);
}

Result<> checkFiles(const Services& services, const Record& record, const ResolvedConfig& config,
                    const Provider& provider) {
  if (services.allowed.files || services.store.authorship(record.uid).document) return {};
  return refuseFiles(config, provider);
}

Result<> checkForeignDocument(const Allowed& allowed, const Resource& document,
                              const ResolvedConfig& config, const Provider& provider) {
  const auto& description = provider.description();
  if (description.runsPrograms.value_or(false) && !contains(allowed.providers, description.name)) {
    return programsNotAllowed(description.name);
  }
  if (!allowed.files) BIVY_TRY(refuseFiles(config, provider));
  if (allowed.hooks || !document.spec.hooks.any()) return {};
  return notAllowed(fmt::format("\"{}\" has hooks", document.metadata.name), "hooks");
}

}  // namespace bivy
