/* Which addresses are admitted. No socket is opened to any of them. */
#include "check.h"

#include "net/access.h"

#include <arpa/inet.h>

static bool admits(struct access *access, const char *text)
{
    struct sockaddr_in four = {.sin_family = AF_INET};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6};
    if (inet_pton(AF_INET, text, &four.sin_addr) == 1)
        return access_admits(access, (struct sockaddr *)&four);
    assert_int_equal(inet_pton(AF_INET6, text, &six.sin6_addr), 1);
    return access_admits(access, (struct sockaddr *)&six);
}

TEST(default_admits_private_addresses_only)
{
    struct access access;
    struct error err;
    assert_true(access_start(&access, NULL, 0, &err));
    assert_true(admits(&access, "127.0.0.1") && admits(&access, "10.255.0.1") &&
                admits(&access, "172.31.9.9"));
    assert_true(admits(&access, "192.168.1.1") && admits(&access, "::1") && admits(&access, "fd00::5"));
    assert_false(admits(&access, "172.32.0.1") || admits(&access, "11.0.0.1") || admits(&access, "3fff::1"));
    buffer_free(&access.networks);
}

TEST(list_replaces_the_default)
{
    struct access access;
    struct error err;
    assert_true(access_start(&access, (const char *[]){"198.51.100.77/27", "203.0.113.9", "::/0"}, 3, &err));
    assert_true(admits(&access, "198.51.100.64") && admits(&access, "198.51.100.95"));
    assert_true(admits(&access, "203.0.113.9") && admits(&access, "2001:db8::1"));
    assert_false(admits(&access, "198.51.100.96") || admits(&access, "203.0.113.8") ||
                 admits(&access, "127.0.0.1"));
    buffer_free(&access.networks);
}

TEST(ill_formed_networks_are_refused)
{
    static const char *const BAD[] = {"", "10.0.0.0/33", "10.0.0.0/", "10.1", "::1/129", "localhost"};
    struct access access;
    struct error err;
    for (size_t i = 0; i < sizeof BAD / sizeof *BAD; i++)
        assert_false(access_start(&access, &BAD[i], 1, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(default_admits_private_addresses_only),
        cmocka_unit_test(list_replaces_the_default),
        cmocka_unit_test(ill_formed_networks_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
