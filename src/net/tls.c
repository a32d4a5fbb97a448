#include "net/tls.h"

#include "base/memory.h"

#include <errno.h>
#include <limits.h>
#include <openssl/err.h>
#include <unistd.h>

/* A daemon has no one to ask for a passphrase. */
static int no_passphrase(char *into, int size, int is_writing, void *unused)
{
    (void)into;
    (void)size;
    (void)is_writing;
    (void)unused;
    return -1;
}

static int use_certificate(SSL_CTX *context, const char *path)
{
    return SSL_CTX_use_certificate_chain_file(context, path);
}

static int use_key(SSL_CTX *context, const char *path)
{
    return SSL_CTX_use_PrivateKey_file(context, path, SSL_FILETYPE_PEM);
}

static int use_roots(SSL_CTX *context, const char *path)
{
    return SSL_CTX_load_verify_locations(context, path, NULL);
}

static bool load(SSL_CTX *context, int (*use)(SSL_CTX *, const char *), const char *folder, const char *name,
                 struct error *err)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    if (access(path, R_OK) != 0)
        return failure(err, "cannot read %s: %m", path);
    if (use(context, path) == 1)
        return true;
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    return failure(err, "cannot use %s: %s", path, reason ? reason : "it is not PEM, or has a passphrase");
}

static void configure(SSL_CTX *context, bool verifies_peer)
{
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION | SSL_OP_NO_TICKET |
                                     SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_default_passwd_cb(context, no_passphrase);
    /* The fastest strong cipher comes first. */
    SSL_CTX_set_ciphersuites(context,
                             "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
    SSL_CTX_set_cipher_list(context, "ECDHE+AES128+AESGCM:HIGH:!aNULL:!MD5:!PSK:!SRP");
    if (verifies_peer)
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
}

/* The roots also complete the server's own chain, so they are loaded wherever they exist. */
static bool load_roots(SSL_CTX *context, const char *folder, bool verifies_peer, struct error *err)
{
    return load(context, use_roots, folder, TLS_ROOTS, err) || !verifies_peer;
}

SSL_CTX *tls_load(const char *folder, bool verifies_peer, struct error *err)
{
    SSL_CTX *context = allocated(SSL_CTX_new(TLS_server_method()));
    configure(context, verifies_peer);
    /* With the key first, a mismatch is found by the check rather than as a bad file. */
    bool ok = load(context, use_key, folder, TLS_KEY, err) &&
              load(context, use_certificate, folder, TLS_CERTIFICATE, err) &&
              (SSL_CTX_check_private_key(context) == 1 ||
               failure(err, "%s/" TLS_KEY " does not match " TLS_CERTIFICATE, folder)) &&
              load_roots(context, folder, verifies_peer, err);
    ERR_clear_error();
    if (ok)
        return context;
    SSL_CTX_free(context);
    return NULL;
}
