#include "store/s3/keys.h"

#include "base/memory.h"
#include "base/wait.h"

#include <apr_strings.h>
#include <pthread.h>

#define READ_AGAIN_SECONDS 1.0
#define EXPORT_ADVICE "put the keys that `aws configure export-credentials` prints in a profile of their own"

struct keyring {
    pthread_mutex_t lock;
    apr_pool_t *pool;
    struct s3_keys keys;
    bool is_from_variables;
    double read_at;
};

static const char *take_variable(const char *name, apr_pool_t *pool)
{
    const char *value = apr_pstrdup(pool, aws_variable(name));
    unsetenv(name);
    return value;
}

static struct s3_keys take_keys_from_variables(apr_pool_t *pool)
{
    const char *token = take_variable("AWS_SESSION_TOKEN", pool);
    const char *old_token = take_variable("AWS_SECURITY_TOKEN", pool);
    unsetenv("AWS_CONTAINER_AUTHORIZATION_TOKEN"); /* of no use here, but it can be traded for keys */
    return (struct s3_keys){take_variable("AWS_ACCESS_KEY_ID", pool),
                            take_variable("AWS_SECRET_ACCESS_KEY", pool), old_token ? old_token : token};
}

static struct s3_keys keys_in_file(const apr_table_t *settings)
{
    const char *old_token = apr_table_get(settings, "aws_security_token");
    return (struct s3_keys){apr_table_get(settings, "aws_access_key_id"),
                            apr_table_get(settings, "aws_secret_access_key"),
                            old_token ? old_token : apr_table_get(settings, "aws_session_token")};
}

static bool fits_a_header(const char *text)
{
    for (; text && *text; text++) {
        if ((unsigned char)*text < ' ')
            return false;
    }
    return true;
}

static bool check_keys(const struct s3_keys *keys, const char *source, struct error *err)
{
    if (!keys->id != !keys->secret)
        return failure(err, "incomplete S3 credentials in %s: %s is missing", source,
                       keys->id ? "AWS_SECRET_ACCESS_KEY" : "AWS_ACCESS_KEY_ID");
    if (!fits_a_header(keys->id) || !fits_a_header(keys->token))
        return failure(err, "the S3 credentials in %s hold a line break or another control character",
                       source);
    return true;
}

/* To pass over such a setting would be to act as someone other than the AWS CLI would. */
static bool check_unused(const struct profile *profile, const char *setting, struct error *err)
{
    return !profile_setting(profile, NULL, setting) ||
           failure(err,
                   "the AWS profile %s gets its credentials by %s, which is not supported; " EXPORT_ADVICE,
                   profile->name, setting);
}

static bool read_keys_from_files(struct s3_keys *keys, apr_pool_t *pool, struct error *err)
{
    struct profile profile;
    if (aws_variable("AWS_WEB_IDENTITY_TOKEN_FILE"))
        return failure(err, "AWS_WEB_IDENTITY_TOKEN_FILE is not supported; unset it, and " EXPORT_ADVICE);
    if (!profile_read(&profile, pool, err) || !check_unused(&profile, "role_arn", err))
        return false;
    *keys = keys_in_file(profile.credentials);
    if (!keys->id) {
        static const char *const SOURCES[] = {"sso_session", "sso_start_url", "login_session",
                                              "credential_process"};
        for (size_t i = 0; i < COUNT_OF(SOURCES); i++) {
            if (!check_unused(&profile, SOURCES[i], err))
                return false;
        }
        *keys = keys_in_file(profile.config);
    }
    return check_keys(keys, apr_pstrcat(pool, "the profile ", profile.name, NULL), err);
}

struct keyring *keyring_new(struct error *err)
{
    struct keyring *keyring = NEW(struct keyring);
    *keyring =
        (struct keyring){.lock = PTHREAD_MUTEX_INITIALIZER, .pool = pool_new(), .read_at = clock_seconds()};
    keyring->keys = take_keys_from_variables(keyring->pool);
    keyring->is_from_variables = keyring->keys.id || keyring->keys.secret;
    if (keyring->is_from_variables ? check_keys(&keyring->keys, "the environment", err)
                                   : read_keys_from_files(&keyring->keys, keyring->pool, err))
        return keyring;
    keyring_free(keyring);
    return NULL;
}

void keyring_free(struct keyring *keyring)
{
    apr_pool_destroy(keyring->pool);
    free(keyring);
}

/* A file that is caught half written leaves the old keys in use. */
static void read_again(struct keyring *keyring)
{
    struct error ignored;
    struct s3_keys keys;
    apr_pool_t *pool = pool_new(), *unused = pool;
    if (read_keys_from_files(&keys, pool, &ignored) && keys.id) {
        unused = keyring->pool;
        keyring->pool = pool;
        keyring->keys = keys;
    }
    apr_pool_destroy(unused);
    keyring->read_at = clock_seconds();
}

struct s3_keys keyring_keys(struct keyring *keyring, apr_pool_t *pool)
{
    pthread_mutex_lock(&keyring->lock);
    if (!keyring->is_from_variables && clock_seconds() - keyring->read_at >= READ_AGAIN_SECONDS)
        read_again(keyring);
    struct s3_keys keys = {apr_pstrdup(pool, keyring->keys.id), apr_pstrdup(pool, keyring->keys.secret),
                           apr_pstrdup(pool, keyring->keys.token)};
    pthread_mutex_unlock(&keyring->lock);
    return keys;
}
