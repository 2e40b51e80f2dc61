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
void getInventory(ThreadContext& context, const Account& account,
                  const api::GetInventoryRequest& request, api::GetInventoryResponse& out);
void getCaller(ThreadContext& context, const Account& account, const api::GetCallerRequest& request,
               api::GetCallerResponse& out);
void getRun(ThreadContext& context, const Account& account, const api::GetRunRequest& request,
            api::Run& out);
void listPools(ThreadContext& context, const Account& account, const api::ListPoolsRequest& request,
               api::ListPoolsResponse& out);
void getClusterToken(ThreadContext& context, const Account& account,
                     const api::GetClusterTokenRequest& request, api::GetClusterTokenResponse& out);

}  // namespace bivy::server
