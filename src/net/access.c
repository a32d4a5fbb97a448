#include "net/access.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/wait.h"

#include <arpa/inet.h>
#include <ifaddrs.h>

enum { ADDRESS_SIZE = 16, IPV4_AT = 12 };

/* An interface may come up after the server does. */
static const double LIST_AGAIN_SECONDS = 5;

static const char *const PRIVATE[] = {"127.0.0.0/8",    "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16",
                                      "169.254.0.0/16", "::1",        "fc00::/7",      "fe80::/10"};

/* IPv4 addresses take their mapped form. */
struct network {
    unsigned char address[ADDRESS_SIZE], mask[ADDRESS_SIZE];
};

static const struct network IPV4 = {{[10] = 255, 255},
                                    {255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255}};

/* Writes only the bytes that the family has. */
static void copy_address(unsigned char into[ADDRESS_SIZE], const struct sockaddr *address, sa_family_t family)
{
    if (family == AF_INET)
        memcpy(into + IPV4_AT, &((const struct sockaddr_in *)(const void *)address)->sin_addr, 4);
    else
        memcpy(into, &((const struct sockaddr_in6 *)(const void *)address)->sin6_addr, ADDRESS_SIZE);
}

static bool add_network(struct access *access, const char *text, struct error *err)
{
    struct network network = IPV4;
    const char *slash = strchrnul(text, '/');
    char *host = allocated(strndup(text, (size_t)(slash - text)));
    bool is_ipv4 = !strchr(host, ':');
    uint64_t most = is_ipv4 ? 32 : 128, bits = most;
    bool ok = inet_pton(is_ipv4 ? AF_INET : AF_INET6, host, network.address + (is_ipv4 ? IPV4_AT : 0)) == 1 &&
              (!*slash || parse_number(slash + 1, 0, most, &bits));
    free(host);
    if (!ok)
        return failure(err, "--allow takes an address or a network such as 10.1.0.0/16, not %s", text);
    memset(network.mask, 0, sizeof network.mask);
    for (size_t bit = 0; bit < 128 - most + bits; bit++)
        network.mask[bit / 8] |= (unsigned char)(0x80 >> bit % 8);
    buffer_append(&access->networks, &network, sizeof network);
    return true;
}

static void list_defaults(struct access *access)
{
    struct error unused;
    struct ifaddrs *interfaces = NULL;
    access->networks.size = 0;
    access->listed_at = clock_seconds();
    for (size_t i = 0; i < COUNT_OF(PRIVATE); i++)
        add_network(access, PRIVATE[i], &unused);
    getifaddrs(&interfaces);
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        struct network network = IPV4;
        sa_family_t family = each->ifa_addr && each->ifa_netmask ? each->ifa_addr->sa_family : AF_UNSPEC;
        if (family != AF_INET && family != AF_INET6)
            continue;
        copy_address(network.address, each->ifa_addr, family);
        copy_address(network.mask, each->ifa_netmask, family);
        buffer_append(&access->networks, &network, sizeof network);
    }
    freeifaddrs(interfaces);
}

bool access_start(struct access *access, const char *const *networks, size_t count, struct error *err)
{
    *access = (struct access){.is_default = !count};
    if (access->is_default)
        list_defaults(access);
    for (size_t i = 0; i < count; i++) {
        if (!add_network(access, networks[i], err))
            return false;
    }
    return true;
}

static bool holds(const struct network *network, const unsigned char *address)
{
    for (size_t i = 0; i < ADDRESS_SIZE; i++) {
        if ((address[i] ^ network->address[i]) & network->mask[i])
            return false;
    }
    return true;
}

/* An IPv6 network, even ::/0, admits no IPv4 client. */
static bool is_listed(const struct access *access, const unsigned char *address)
{
    const struct network *networks = (const void *)access->networks.data;
    for (size_t i = 0; i < access->networks.size / sizeof *networks; i++) {
        if (holds(&networks[i], address) && holds(&IPV4, address) == holds(&IPV4, networks[i].address))
            return true;
    }
    return false;
}

bool access_admits(struct access *access, const struct sockaddr *client)
{
    struct network own = IPV4;
    copy_address(own.address, client, client->sa_family);
    if (access->is_default && !is_listed(access, own.address) &&
        clock_seconds() - access->listed_at > LIST_AGAIN_SECONDS)
        list_defaults(access);
    return is_listed(access, own.address);
}

void address_text(const struct sockaddr *address, char text[INET6_ADDRSTRLEN])
{
    unsigned char bytes[ADDRESS_SIZE];
    copy_address(bytes, address, address->sa_family);
    inet_ntop(address->sa_family, bytes + (address->sa_family == AF_INET ? IPV4_AT : 0), text,
              INET6_ADDRSTRLEN);
}
