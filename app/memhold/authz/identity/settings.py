"""Where people sign in, and how OAuth clients may identify themselves."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from memhold.errors import SetupError
from memhold.settings.boot import is_loopback

GOOGLE = "https://accounts.google.com"

_GOOGLE_FIELDS = ("memory_mcp_google_client_id", "memory_mcp_google_client_secret")
_OIDC_FIELDS = ("oidc_issuer", "oidc_client_id", "oidc_client_secret")


@dataclass(frozen=True, kw_only=True)
class Provider:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    scopes: str
    groups_claim: str | None

    @property
    def name(self) -> str:
        return "Google" if self.issuer == GOOGLE else urlsplit(self.issuer).netloc


class SignInSettings(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True, frozen=True, str_strip_whitespace=True)

    oidc_issuer: str | None = Field(
        None, description="The OpenID Connect provider at which people sign in."
    )
    oidc_client_id: str | None = Field(None, description="This server's client id there.")
    oidc_client_secret: SecretStr | None = Field(None, description="Its client secret.")
    oidc_scopes: str = Field(
        "openid email profile", description="What to ask the provider for; some need `groups` too."
    )
    oidc_groups_claim: str | None = Field(
        None, description="The claim that lists a person's groups; dots reach into objects."
    )
    memory_mcp_google_client_id: str | None = Field(
        None, description="Sign in with Google, in place of the three `OIDC_` settings above."
    )
    memory_mcp_google_client_secret: SecretStr | None = Field(
        None, description="The secret of that Google client."
    )
    oauth_client_metadata_documents: bool = Field(
        True,
        description="Accept clients whose id is a URL. Set to false on a server with no direct "
        "way to the internet, so that they register instead.",
    )

    @field_validator("oidc_issuer")
    @classmethod
    def _is_an_issuer(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        schemes = ("https", "http") if is_loopback(parts.hostname or "") else ("https",)
        if parts.scheme not in schemes or not parts.hostname or parts.query or parts.fragment:
            raise ValueError("give an https URL, such as https://login.example.org/realms/main")
        return url.removesuffix("/.well-known/openid-configuration")

    def provider(self) -> Provider | None:
        """Raises SetupError if one is only partly set up."""
        google, other = self._all_or_none(_GOOGLE_FIELDS), self._all_or_none(_OIDC_FIELDS)
        if google and other:
            raise SetupError("Set either the MEMORY_MCP_GOOGLE_ or the OIDC_ variables, not both.")
        client_id = self.oidc_client_id or self.memory_mcp_google_client_id
        secret = self.oidc_client_secret or self.memory_mcp_google_client_secret
        if not (client_id and secret):
            return None
        return Provider(
            issuer=self.oidc_issuer or GOOGLE,
            client_id=client_id,
            client_secret=secret.get_secret_value().strip(),
            scopes=" ".join(dict.fromkeys(["openid", *self.oidc_scopes.replace(",", " ").split()])),
            groups_claim=self.oidc_groups_claim,
        )

    def _all_or_none(self, names: tuple[str, ...]) -> bool:
        given = [name.upper() for name in names if getattr(self, name)]
        missing = [name.upper() for name in names if not getattr(self, name)]
        if given and missing:
            raise SetupError(f"{given[0]} is set, so set {' and '.join(missing)} too.")
        return bool(given)
