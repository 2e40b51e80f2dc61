#include "core/engine/trust.hpp"

namespace bivy {
namespace {

Failure notAllowed(std::string_view what, std::string_view power) {
  return refuse(ErrorClass::Denied,
                "{}, and another machine wrote its record; if you trust that, pass --allow {}",
                what, power);
}

Result<> refusePrograms(const Provider& provider) {
  const auto& description = provider.description();
  if (!description.runsPrograms.value_or(false)) return {};
  return notAllowed(fmt::format("the provider {} runs programs", description.name), "local");
}

Result<> refuseFiles(const ResolvedConfig& config, const Provider& provider) {
  const auto fields = fileFields(config, provider);
  return fields.empty() ? Result<>() : notAllowed(fields.front() + " names a file", "files");
}

}  // namespace

Result<Provider*> providerFor(const Services& services, const Record& record) {
  auto* provider = BIVY_TRY(services.providers.find(record.spec().provider));
  const auto harmless = refusePrograms(*provider);
  if (services.allowed.local || harmless) return provider;
  const auto ours = services.store.authorship(record.uid);
  if (ours.document && ours.journal) return provider;
  return Failure(harmless.error());
}

bool mayRunHooks(const Services& services, const Record& record) {
  // A hook is given the outputs, and a kubeconfig among them may name a program.
  const auto ours = services.store.authorship(record.uid);
  return services.allowed.hooks || (ours.document && ours.journal);
}

Result<> checkFiles(const Services& services, const Record& record, const ResolvedConfig& config,
                    const Provider& provider) {
  if (services.allowed.files || services.store.authorship(record.uid).document) return {};
  return refuseFiles(config, provider);
}

Result<> checkForeignDocument(const Allowed& allowed, const Resource& document,
                              const ResolvedConfig& config, const Provider& provider) {
  if (!allowed.local) BIVY_TRY(refusePrograms(provider));
  if (!allowed.files) BIVY_TRY(refuseFiles(config, provider));
  if (allowed.hooks || document.spec.hooks.preDestroy.empty()) return {};
  return notAllowed(fmt::format("\"{}\" has hooks", document.metadata.name), "hooks");
}

}  // namespace bivy
