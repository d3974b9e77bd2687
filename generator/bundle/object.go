package bundle

import (
	"slices"
	"strings"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/input"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

// object is a document, an item of a List, or what a generator makes. One with
// no kind stands for something that only kustomize can judge, such as a remote base.
type object struct {
	identity
	text   string
	values int
	kept   bool
}

func (o *object) runsController() bool { return o.kind == "Deployment" && o.mentionsController() }

func (o *object) mentionsController() bool {
	mentions := func(name string) bool { return strings.Contains(o.text, name) }
	return slices.ContainsFunc(flux.Names(), mentions) || mentions(flux.NotificationController)
}

// manifests returns the objects in a file, which it reads only once.
func (g *guard) manifests(path string) []*object {
	objects, seen := g.files[path]
	if seen {
		return objects
	}
	text := g.text(path)
	for doc := range input.Split(g.name(path), text) {
		if g.refusal != nil {
			return nil
		}
		objects = append(objects, g.objects(doc)...)
	}
	g.files[path] = objects
	if len(objects) > 1 && slices.ContainsFunc(objects[1:], (*object).runsController) {
		g.checkSeparators(path, text)
	}
	return objects
}

func (g *guard) objects(doc input.Document) []*object {
	if head, unused := headIfUnused(doc); unused {
		return []*object{{identity: identify(head), text: doc.Text, values: len(doc.Text)}}
	}
	node, err := g.yaml.Scan(doc)
	if g.refuse(err); !node.Present() {
		return []*object{{text: doc.Text}}
	}
	var objects []*object
	for _, item := range node.Objects() {
		o := &object{identity: identify(item), text: doc.Text, values: item.Size()}
		if item != node {
			o.text = string(item.JSON())
		}
		if o.kind == "Deployment" {
			g.deployments = append(g.deployments, o.name)
		}
		objects = append(objects, o)
	}
	return objects
}

// checkSeparators refuses a file of which kustomize would read the first document, and drop the rest in silence.
func (g *guard) checkSeparators(path, text string) {
	raw, err := g.FileSystem.ReadFile(path)
	if err == nil && strings.Contains(text, "\n---") && !strings.Contains(string(raw), "\n---") {
		g.refuse(problem.New(problem.Position{File: g.name(path)},
			"kustomize reads only its first document, because of its encoding or line ends", "save it as UTF-8, with LF or CRLF"))
	}
}
