#pragma once

// The calls that change nothing. Each fills in its response or throws a Refusal.

#include "agents/server/desk.hpp"

namespace bivy::server {

void get(Desk& desk, const Account& account, const api::GetRequest& request, api::Resource& out);
void list(Desk& desk, const Account& account, const api::ListRequest& request,
          api::ListResponse& out);
void plan(Desk& desk, const Account& account, const api::PlanRequest& request,
          api::PlanResponse& out);
void getOutputs(Desk& desk, const Account& account, const api::GetOutputsRequest& request,
                api::GetOutputsResponse& out);
void listEvents(Desk& desk, const Account& account, const api::ListEventsRequest& request,
                api::ListEventsResponse& out);
void listProviders(Desk& desk, const Account& account, const api::ListProvidersRequest& request,
                   api::ListProvidersResponse& out);

}  // namespace bivy::server
