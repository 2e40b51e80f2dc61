#pragma once

// Each command returns its exit status.

namespace bivy::cli {

class App;

int initCommand(App& app);
int validateCommand(App& app);
int planCommand(App& app);
int convertCommand(App& app);
int createCommand(App& app);
int eksctlCreateCommand(App& app);
int eksctlDeleteCommand(App& app);
int claimCommand(App& app);
int poolsCommand(App& app);
int listCommand(App& app);
int statusCommand(App& app);
int outputsCommand(App& app);
int eventsCommand(App& app);
int timelineCommand(App& app);
int execCommand(App& app);
int kubeconfigCommand(App& app);
int stateCopyCommand(App& app);
int destroyCommand(App& app);
int resumeCommand(App& app);
int runCommand(App& app);
int guardCommand(App& app);
int superviseCommand(App& app);
int sweepCommand(App& app);
int extendCommand(App& app);
int protectCommand(App& app);
int unprotectCommand(App& app);
int releaseCommand(App& app);
int addFinalizerCommand(App& app);
int removeFinalizerCommand(App& app);
int doctorCommand(App& app);
int verifyCommand(App& app);
int tokenCommand(App& app);
int pluginsCommand(App& app);
int sdkNewCommand(App& app);
int manualCommand(App& app);
int completeCommand(App& app);

}  // namespace bivy::cli
