package configs

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// keyOf is a field's key in the file, or "" if it has none of its own.
func keyOf(field reflect.StructField) string {
	if key := field.Tag.Get("yaml"); key != "-" && !field.Anonymous {
		return key
	}
	return ""
}

func fieldFor(settings reflect.Type, key string) (reflect.StructField, bool) {
	for _, field := range reflect.VisibleFields(settings) {
		if key != "" && keyOf(field) == key {
			return field, true
		}
	}
	return reflect.StructField{}, false
}

func keysOf(settings reflect.Type) (keys []string) {
	for _, field := range reflect.VisibleFields(settings) {
		if key := keyOf(field); key != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

// safeKey cuts off what may be a value: YAML reads {apiKey:secret} as one key.
func safeKey(key string) string {
	end := strings.IndexAny(key, ":= ")
	if end < 0 {
		end = len(key)
	}
	if end = min(end, 40); end < len(key) {
		return strings.ToValidUTF8(key[:end], "") + "…"
	}
	return key
}

func unknownKey(key string, known []string) string {
	key = safeKey(key)
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(key, a) - distance(key, b) })
	switch {
	case key == nearest+"…":
		return fmt.Sprintf("has the unknown key %q: write `%s: value`, with a colon and a space", key, nearest)
	case distance(key, nearest) <= max(2, len(nearest)/3):
		return fmt.Sprintf("has the unknown key %q: did you mean %q?", key, nearest)
	}
	return fmt.Sprintf("has the unknown key %q: the nearest is %q, of %s", key, nearest, strings.Join(known, ", "))
}

// distance counts the edits between two keys, whatever their case.
func distance(a, b string) int {
	a, b = strings.ToLower(a), strings.ToLower(b)
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
