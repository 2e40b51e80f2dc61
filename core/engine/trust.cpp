#include "core/engine/trust.hpp"

namespace bivy {
namespace {

Failure notAllowed(std::string_view what, std::string_view power) {
  return refuse(ErrorClass::Denied,
                "{}, and another machine wrote its record; if you trust that, pass --allow {}",
                what, power);
}

}  // namespace

Result<Provider*> providerFor(const Services& services, const Record& record) {
  auto* provider = BIVY_TRY(services.providers.find(record.spec().provider));
  if (services.allowed.local || !provider->description().runsPrograms.value_or(false))
    return provider;
  const auto ours = services.store.authorship(record.uid);
  if (ours.document && ours.journal) return provider;
  return notAllowed(fmt::format("the provider {} runs programs", record.spec().provider), "local");
}

bool mayRunHooks(const Services& services, const Record& record) {
  // A hook is given the outputs, and a kubeconfig among them may name a program.
  const auto ours = services.store.authorship(record.uid);
  return services.allowed.hooks || (ours.document && ours.journal);
}

Result<> checkFiles(const Services& services, const Record& record, const ResolvedConfig& config,
                    const Provider& provider) {
  if (services.allowed.files || services.store.authorship(record.uid).document) return {};
  const auto fields = fileFields(config, provider);
  return fields.empty() ? Result<>() : notAllowed(fields.front() + " names a file", "files");
}

}  // namespace bivy
