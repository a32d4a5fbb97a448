/* Tells systemd what state the service is in, if it is listening. For the main thread. */
#pragma once

/* Takes NOTIFY_SOCKET out of the environment, so call it before any thread starts. */
void notify_start(void);

void notify(const char *state);
