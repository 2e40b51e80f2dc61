#pragma once

// The calls that change nothing. Each fills in its response or throws a Refusal.

#include "agents/server/context.hpp"

namespace bivy::server {

void get(ThreadContext& context, const Account& account, const api::GetRequest& request,
         api::Resource& out);
void list(ThreadContext& context, const Account& account, const api::ListRequest& request,
          api::ListResponse& out);
void plan(ThreadContext& context, const Account& account, const api::PlanRequest& request,
          api::PlanResponse& out);
void getOutputs(ThreadContext& context, const Account& account,
                const api::GetOutputsRequest& request, api::GetOutputsResponse& out);
void listEvents(ThreadContext& context, const Account& account,
                const api::ListEventsRequest& request, api::ListEventsResponse& out);
void listProviders(ThreadContext& context, const Account& account,
                   const api::ListProvidersRequest& request, api::ListProvidersResponse& out);

}  // namespace bivy::server
