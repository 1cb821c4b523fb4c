"""What clients discover about this server."""

from typing import Any

from memhold.accounts.oauth.clients import AUTH_METHODS, GRANT_TYPES
from memhold.authz.identity import signing, tokens
from memhold.authz.identity.settings import SignInSettings
from memhold.authz.subject import Subject
from memhold.core.services import Services
from memhold.settings.boot import from_environment


def protected_resource(base_url: str) -> dict[str, Any]:
    """RFC 9728. Clients ask for every scope listed here, so `admin` is not."""
    return {
        "resource": tokens.resource_of(base_url),
        "resource_name": "memhold",
        "authorization_servers": [base_url],
        "bearer_methods_supported": ["header"],
        "scopes_supported": [tokens.MCP_SCOPE],
    }


def authorization_server(base_url: str) -> dict[str, Any]:
    """RFC 8414."""
    settings = from_environment(SignInSettings)
    return {
        "issuer": base_url,
        "authorization_endpoint": f"{base_url}/oauth/authorize",
        "token_endpoint": f"{base_url}/oauth/token",
        "registration_endpoint": f"{base_url}/oauth/register",
        "revocation_endpoint": f"{base_url}/oauth/revoke",
        "userinfo_endpoint": f"{base_url}/oauth/userinfo",
        "jwks_uri": f"{base_url}/.well-known/jwks.json",
        "scopes_supported": [tokens.MCP_SCOPE, tokens.ADMIN_SCOPE],
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": GRANT_TYPES,
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": AUTH_METHODS,
        "authorization_response_iss_parameter_supported": True,
        "client_id_metadata_document_supported": settings.oauth_client_metadata_documents,
    }


def openid_configuration(base_url: str) -> dict[str, Any]:
    """For clients that look only here. They need two more fields, though we issue no ID token."""
    return authorization_server(base_url) | {
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": [signing.ALGORITHM],
    }


async def key_set(services: Services) -> dict[str, Any]:
    async with services.db.connection() as conn:
        return {"keys": list((await signing.published(conn)).values())}


async def userinfo(services: Services, subject: Subject) -> dict[str, str]:
    async with services.db.connection() as conn:
        return await tokens.describe(conn, subject)
