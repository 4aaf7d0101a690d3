package model

import (
	"cmp"
	"net/url"
	"strings"

	"hermes-acpd/internal/process"
	"hermes-acpd/protocol"
)

// The values of a provider's `api`.
const (
	apiAnthropic = "anthropic"
	apiOpenAI    = "openai"
	apiDeepSeek  = "deepseek"
	apiMistral   = "mistral"
	apiOllama    = "ollama"
	apiLlama     = "llama.cpp"
)

const (
	localProvider = "llama"
	openAIURL     = "https://api.openai.com/v1"
)

// knownProvider needs no entry in the configuration. Its name is also that of its API.
type knownProvider struct {
	name, url      string
	keyVar, urlVar string
	defaultModel   string
	idPrefixes     []string
}

func knownProviders() []knownProvider {
	return []knownProvider{
		{apiAnthropic, "https://api.anthropic.com", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "claude-sonnet-5-5", []string{"claude-"}},
		{apiOpenAI, openAIURL, "OPENAI_API_KEY", "OPENAI_BASE_URL", "gpt-6.1-terra", []string{"gpt-", "o3", "o4-"}},
		{apiDeepSeek, "https://api.deepseek.com", "DEEPSEEK_API_KEY", "DEEPSEEK_BASE_URL", "deepseek-flash", []string{"deepseek-"}},
		{apiMistral, "https://api.mistral.ai", "MISTRAL_API_KEY", "MISTRAL_BASE_URL", "", []string{"mistral-", "codestral-", "devstral-"}},
		{name: apiOllama, url: "http://127.0.0.1:11434"},
		{name: apiLlama, url: "http://127.0.0.1:8080"},
	}
}

func findProvider(name string) (knownProvider, bool) {
	for _, p := range knownProviders() {
		if p.name == name {
			return p, true
		}
	}
	return knownProvider{}, false
}

// endpoint is one model on one server, with the credentials for it.
type endpoint struct {
	provider, id  string
	api, url, key string
	keySetting    string // where the user sets the key, for messages
	fimTemplate   string
	contextTokens int
}

func (e endpoint) name() string { return e.provider + ":" + e.id }

// root is the URL under which a server has its own API, beside /v1.
func (e endpoint) root() string { return strings.TrimSuffix(e.url, "/v1") }

// v1 is the URL under which a server has OpenAI's API.
func (e endpoint) v1() string {
	if e.api == apiOpenAI {
		return e.url
	}
	return e.root() + "/v1"
}

// locate finds a provider's address and key. An entry that gives either takes neither from the
// environment, so that a key never reaches a server that it was not set for.
func (c *Catalog) locate(provider, id string, env []string) (endpoint, error) {
	entry := c.opts.Providers[provider]
	api := entry.API
	if _, known := findProvider(provider); known {
		api = cmp.Or(api, provider)
	}
	known, ok := findProvider(cmp.Or(api, apiOpenAI))
	if !ok {
		return endpoint{}, protocol.KindUnavailable.Errorf(
			"providers.%s.api is %q: use openai, anthropic, llama.cpp, ollama, mistral or deepseek", provider, api)
	}
	end := endpoint{
		provider: provider, id: id, api: known.name, url: entry.BaseURL, key: entry.APIKey,
		keySetting: "providers." + provider + ".apiKey", fimTemplate: entry.FIMTemplate, contextTokens: entry.ContextTokens,
	}
	if end.url == "" && end.key == "" && known.keyVar != "" {
		end.url, end.key = known.credentials(env, c.opts.Env)
		end.keySetting = known.keyVar
	}
	end.url, end.key = strings.TrimRight(cmp.Or(end.url, known.url), "/"), strings.TrimSpace(end.key)
	if end.key == "" && known.keyVar != "" && end.url == known.url {
		return endpoint{}, protocol.KindUnavailable.Errorf("the model %s needs a key: set %s", end.name(), end.keySetting)
	}
	if parsed, err := url.Parse(end.url); err != nil || parsed.Host == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return endpoint{}, protocol.KindUnavailable.Errorf("the base URL of the provider %s must start with http:// or https://", provider)
	}
	return end, nil
}

// credentials takes the URL and the key from one environment, never one from each.
func (p knownProvider) credentials(window, daemon []string) (baseURL, key string) {
	baseURL, key = process.Getenv(window, p.urlVar), process.Getenv(window, p.keyVar)
	if daemonURL := process.Getenv(daemon, p.urlVar); key == "" && (baseURL == "" || baseURL == daemonURL) {
		return daemonURL, process.Getenv(daemon, p.keyVar)
	}
	return baseURL, key
}
