package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/snug-dev/snug/test/tools"
)

type schema = map[string]any

var jsonTypes = map[string]string{"!!str": "string", "!!int": "integer", "!!bool": "boolean", "!!seq": "array", "!!map": "object"}

func writeValues() error {
	source, err := os.ReadFile(tools.Repo("deploy/helm/snug/values.yaml"))
	if err != nil {
		return err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(source, &document); err != nil {
		return err
	}

	var page strings.Builder
	page.WriteString(generated + "# Chart values\n\nThe chart refuses any other key. [Installing](install.md) shows them in use.\n\n")
	page.WriteString("| Value | Default | Meaning |\n|---|---|---|\n")
	root, err := group(document.Content[0], "", &page)
	if err != nil {
		return err
	}
	root["$schema"] = "http://json-schema.org/draft-07/schema#"
	// Helm adds global to a subchart's values, and a parent chart's condition reads enabled.
	root["properties"].(schema)["global"] = schema{"type": "object"}
	root["properties"].(schema)["enabled"] = schema{"type": "boolean"}
	amount := schema{"type": []string{"string", "number", "null"}}
	amounts := closed(schema{"cpu": amount, "memory": amount, "ephemeral-storage": amount})
	root["definitions"] = schema{"resources": closed(schema{"requests": amounts, "limits": amounts})}

	encoded, err := json.MarshalIndent(root, "", "  ")
	if err != nil {
		return err
	}
	return errors.Join(write("deploy/helm/snug/values.schema.json", string(encoded)+"\n"), write("docs/values.md", page.String()))
}

// group returns the schema of a mapping, and adds a row to the page for each value in it. A key with a comment above
// it is a value, and any other is a further group.
func group(mapping *yaml.Node, prefix string, page *strings.Builder) (schema, error) {
	properties := schema{}
	for i := 0; i < len(mapping.Content); i += 2 {
		key, node := mapping.Content[i], mapping.Content[i+1]
		var err error
		switch path := prefix + key.Value; {
		case key.HeadComment != "":
			properties[key.Value], err = value(key, node, path, page)
		case node.Kind == yaml.MappingNode && len(node.Content) > 0:
			properties[key.Value], err = group(node, path+".", page)
		default:
			err = fmt.Errorf("values.yaml: %s has no comment", path)
		}
		if err != nil {
			return nil, err
		}
	}
	return closed(properties), nil
}

func value(key, node *yaml.Node, path string, page *strings.Builder) (schema, error) {
	meaning := strings.TrimPrefix(key.HeadComment, "# ")
	result := schema{"type": jsonTypes[node.ShortTag()], "description": meaning}
	if extra := strings.TrimPrefix(key.LineComment+node.LineComment, "# "); extra != "" {
		if err := json.Unmarshal([]byte(extra), &result); err != nil {
			return nil, fmt.Errorf("values.yaml: the schema of %s: %w", path, err)
		}
	}
	node.Style, node.LineComment = node.Style|yaml.FlowStyle, ""
	byDefault, err := yaml.Marshal(node)
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(page, "| `%s` | `%s` | %s |\n", path, strings.TrimSpace(string(byDefault)), meaning)
	return result, nil
}

func closed(properties schema) schema {
	return schema{"type": "object", "additionalProperties": false, "properties": properties}
}
