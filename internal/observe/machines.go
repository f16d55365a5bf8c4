package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"rotator/internal/kops"
	"rotator/pkg/cloud"
)

// ReadLag is how long EC2 may take to show an instance or a template version that was just made.
const ReadLag = 20 * time.Second

// UserData reads what machines boot with.
type UserData interface {
	TemplateUserData(ctx context.Context, template cloud.Template) ([]byte, error)
	InstanceUserData(ctx context.Context, id string) ([]byte, error)
}

// Boot is what user data says. Where kOps did not write that, it is empty but for the flaw.
type Boot struct {
	kops.Boot
	Flaw error
}

// BootOf reads user data.
func BootOf(userData []byte) Boot {
	parsed, flaw := kops.ParseUserData(userData)
	return Boot{parsed, flaw}
}

// Launch is how a machine was started, or how a group's next would be.
type Launch struct {
	Boot
	Template map[string]string // the launch template's settings; nil where they are not known
	KeyPair  string            // as EC2 tells it of an instance
}

// Without leaves out the template settings that are credentials.
func (l Launch) Without(settings []string) Launch {
	l.Template = maps.Clone(l.Template)
	maps.DeleteFunc(l.Template, func(name, _ string) bool { return slices.Contains(settings, name) })
	return l
}

// Machines is what has been read of instances and their launch templates, neither of which ever changes.
type Machines struct {
	cloud     UserData
	describer cloud.TemplateDescriber // nil for a cloud that tells only user data
	templates map[cloud.Template]Boot
	settings  map[cloud.Template]map[string]string
	own       map[string]Boot // of instances whose template does not tell
	ended     map[string]bool
}

// NewMachines has read nothing yet.
func NewMachines(account UserData) *Machines {
	describer, _ := account.(cloud.TemplateDescriber)
	return &Machines{
		cloud: account, describer: describer, templates: map[cloud.Template]Boot{},
		settings: map[cloud.Template]map[string]string{}, own: map[string]Boot{}, ended: map[string]bool{},
	}
}

// NoteEnded remembers a terminated instance, whose Node and pods look ready for a while.
func (m *Machines) NoteEnded(id string) { m.ended[id] = true }

// Ended reports whether an instance is known to be terminated.
func (m *Machines) Ended(id string) bool { return m.ended[id] }

// TemplateBoot is what a template version's user data says.
func (m *Machines) TemplateBoot(ctx context.Context, template cloud.Template) (Boot, error) {
	if known, found := m.templates[template]; found || template.ID == "" {
		return known, nil
	}
	userData, err := m.cloud.TemplateUserData(ctx, template)
	if err != nil {
		return Boot{}, err
	}
	// Not remembered, because EC2 may have yet to show it.
	if userData == nil {
		return Boot{Flaw: fmt.Errorf("its version %d does not exist", template.Version)}, nil
	}
	m.templates[template] = BootOf(userData)
	return m.templates[template], nil
}

// InstanceBoot asks for an instance's own user data only where its template does not tell.
func (m *Machines) InstanceBoot(ctx context.Context, instance cloud.Instance) (Boot, error) {
	if instance.Group != "" {
		if boot, err := m.TemplateBoot(ctx, instance.Template); err != nil || boot.ConfigHash != "" {
			return boot, err
		}
	}
	if boot, known := m.own[instance.ID]; known {
		return boot, nil
	}
	userData, err := m.cloud.InstanceUserData(ctx, instance.ID)
	if err != nil {
		return Boot{}, err
	}
	m.own[instance.ID] = BootOf(userData)
	return m.own[instance.ID], nil
}

// OwnBoot returns an instance's own user data, if InstanceBoot had to read that.
func (m *Machines) OwnBoot(id string) (Boot, bool) {
	boot, read := m.own[id]
	return boot, read
}

// Settings returns a template version's settings, or nil if EC2 does not show them.
func (m *Machines) Settings(ctx context.Context, template cloud.Template) (map[string]string, error) {
	if settings, known := m.settings[template]; known || m.describer == nil || template.Version == 0 {
		return settings, nil
	}
	settings, err := m.describer.TemplateSettings(ctx, template)
	if settings != nil {
		m.settings[template] = settings
	}
	return settings, err
}

// NextLaunch is how a group's next machine would be started.
func (m *Machines) NextLaunch(ctx context.Context, group cloud.Group) (Launch, error) {
	boot, err := m.TemplateBoot(ctx, group.Template)
	if err != nil {
		return Launch{}, err
	}
	settings, err := m.Settings(ctx, group.Template)
	if err == nil && settings == nil && m.describer != nil && boot.ConfigHash != "" {
		err = fmt.Errorf("EC2 does not show version %d of the launch template of %s", group.Template.Version, group.InstanceGroup)
	}
	return Launch{Boot: boot, Template: settings}, err
}

// LaunchOf is how an instance was started.
func (m *Machines) LaunchOf(ctx context.Context, instance cloud.Instance) (Launch, error) {
	boot, err := m.InstanceBoot(ctx, instance)
	if err != nil {
		return Launch{}, err
	}
	settings, err := m.Settings(ctx, instance.Template)
	return Launch{boot, settings, instance.KeyPair}, err
}
