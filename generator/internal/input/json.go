package input

import (
	"encoding/json"
	"strconv"

	"go.yaml.in/yaml/v3"
)

func appendJSON(out []byte, n *yaml.Node) []byte {
	switch n.Kind {
	case yaml.MappingNode:
		out = append(out, '{')
		for key, value := range pairs(n) {
			out = append(appendString(out, key.Value), ':')
			out = append(appendJSON(out, value), ',')
		}
		return closeJSON(out, '}')
	case yaml.SequenceNode:
		out = append(out, '[')
		for _, item := range n.Content {
			out = append(appendJSON(out, item), ',')
		}
		return closeJSON(out, ']')
	}
	switch n.Tag {
	case "!!null":
		return append(out, "null"...)
	case "!!bool":
		var truth bool
		if n.Decode(&truth) == nil {
			return strconv.AppendBool(out, truth)
		}
	case "!!int":
		var number int64
		if n.Decode(&number) == nil {
			return strconv.AppendInt(out, number, 10)
		}
		fallthrough
	case "!!float":
		var number float64
		if n.Decode(&number) == nil {
			if text, err := json.Marshal(number); err == nil { // JSON has no infinity
				return append(out, text...)
			}
		}
	}
	return appendString(out, n.Value)
}

func appendString(out []byte, s string) []byte {
	quoted, _ := json.Marshal(s) // a string always marshals
	return append(out, quoted...)
}

func closeJSON(out []byte, bracket byte) []byte {
	if out[len(out)-1] == ',' {
		out = out[:len(out)-1]
	}
	return append(out, bracket)
}
