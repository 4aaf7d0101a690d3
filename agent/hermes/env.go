package hermes

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// passed are the variables that the gateway gets, besides those that its config.yaml names. It is
// an allow-list, because a token alone makes Hermes start a bot.
const passed = `PATH HOME USER LOGNAME SHELL TZ LANG LANGUAGE LC_* TMPDIR TMP TEMP XDG_* DBUS_* LD_LIBRARY_PATH
	PYTHON* VIRTUAL_ENV UV_* NODE_* NVM_* NPM_CONFIG_* PYENV_* ASDF_* MISE_* DOCKER_*
	SYSTEMROOT SYSTEMDRIVE WINDIR COMSPEC PATHEXT USERPROFILE APPDATA LOCALAPPDATA PROGRAMFILES
	HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY SSL_CERT_* *_CA_BUNDLE
	*_API_KEY *_BASE_URL *_API_URL ANTHROPIC_* CLAUDE_* OPENAI_* OPENROUTER_* CODEX_* COPILOT_* NOUS_* OLLAMA_*
	AWS_* AZURE_* GOOGLE_APPLICATION_CREDENTIALS GOOGLE_CLOUD_* VERTEX_* HF_TOKEN GH_TOKEN GITHUB_TOKEN
	SEARXNG_* FAL_KEY TOOL_GATEWAY_* HONCHO_* MEM0_* HINDSIGHT_* OPENVIKING_* BWS_* OP_* AUXILIARY_*
	HERMES_INFERENCE_* HERMES_MAX_* HERMES_API_* HERMES_STREAM_* HERMES_TIMEZONE HERMES_BUNDLED_* HERMES_PORTAL_*`

func passes(name, config string) bool {
	return name != "" && (namesVariable(config, name) || matches(passed, name))
}

func matches(patterns, name string) bool {
	return slices.ContainsFunc(strings.Fields(patterns), func(pattern string) bool {
		matched, _ := path.Match(pattern, strings.ToUpper(name))
		return matched
	})
}

// namesVariable finds both ${NAME} and settings such as `key_env: NAME`.
func namesVariable(config, name string) bool {
	return regexp.MustCompile(`(\$\{(env:)?|_env["']?: *["']?)` + regexp.QuoteMeta(strings.ToValidUTF8(name, "")) + `\b`).MatchString(config)
}

func filterEnv(env []string, config string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !passes(name, config)
	})
}

// filterDotEnv keeps entries as they are written, for Hermes to parse. A quoted value may span lines.
func filterDotEnv(text, config string) string {
	entry := regexp.MustCompile(`(?m)^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*(?:'(?:\\'|[^'])*'|"(?:\\"|[^"])*")?.*$`)
	var kept strings.Builder
	for _, match := range entry.FindAllStringSubmatch(text, -1) {
		if passes(match[1], config) {
			kept.WriteString(match[0] + "\n")
		}
	}
	return kept.String()
}
