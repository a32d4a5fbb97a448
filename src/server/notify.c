#include "server/notify.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static struct sockaddr_un manager = {.sun_family = AF_UNIX};
static size_t name_size;

void notify_start(void)
{
    const char *name = getenv("NOTIFY_SOCKET");
    if (name && strlen(name) <= sizeof manager.sun_path)
        memcpy(manager.sun_path, name, name_size = strlen(name));
    if (manager.sun_path[0] == '@') /* an abstract socket */
        manager.sun_path[0] = '\0';
    unsetenv("NOTIFY_SOCKET");
}

void notify(const char *state)
{
    int fd = name_size ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
    if (fd < 0)
        return;
    sendto(fd, state, strlen(state), MSG_DONTWAIT, (struct sockaddr *)&manager,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + name_size));
    close(fd);
}
