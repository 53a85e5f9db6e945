#include "sentry/kernel/exec/allowed_programs.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "policy/path_glob.h"
#include "protocol/program_place.h"
#include "sentry/kernel/audit.h"
#include "sentry/kernel/exec/exec.h"
#include "sentry/vfs/audit.h"
#include "sentry/vfs/open.h"

/* The roles in which a file is allowed: as a program, by each layer of the policy, and as an ELF loader. */
#define ROLE_IN_LAYER(layer) (1U << (layer))
#define ROLE_LOADER ROLE_IN_LAYER(PLAN_PROGRAM_LISTS)

struct program {
    struct list link;
    struct file *file; /* open, so that the host cannot give its number to another */
    unsigned role;
    bool rewritten;
    /* These show a change from outside. */
    off_t size;
    struct timespec modified;
    /* These find the file again after a rollback. */
    uint64_t number;
    struct timespec changed;
    char path[];
};

struct place_rule {
    struct path_glob glob;
    unsigned role;
};

static struct list programs = LIST_INIT(programs);
static struct buffer places = {.limit = 64 * MIB}; /* of struct place_rule */
static unsigned all_layers;                        /* 0 if anything may run */
static int64_t started;

/* The file may be written through another mount than it is run from, even the one under an overlay. */
void programs_note_rewritten(const struct inode *inode)
{
    list_for_each (program, &programs, struct program, link) {
        const struct inode *own = program->file->inode;
        if (own == inode || (inode->fs->host_backed && own->number == inode->number &&
                             !inode_compare_times(own->born, inode->born)))
            program->rewritten = true;
    }
}

static bool is_same_file(const struct inode *a, const struct inode *b)
{
    return a == b ||
           (a->fs->host_backed && b->fs->host_backed && a->device == b->device && a->number == b->number);
}

static int pin(struct caller *caller, const char *text, unsigned role, struct file **out)
{
    AUTO_PATH struct path path = {0};
    int err = walk(caller, &(struct location){NULL, text, WALK_FOLLOW}, &path);
    if (err)
        return err;
    const struct inode *inode = path.dentry->inode;
    if (!S_ISREG(inode->mode))
        return S_ISDIR(inode->mode) ? -EISDIR : -ENOEXEC;
    err = vfs_open_path(caller, &path, O_RDONLY, out);
    if (err)
        return err;
    struct program *program = memory_alloc(sizeof(*program) + strlen(text) + 1);
    if (!program)
        return -ENOMEM;
    *program = (struct program){.file = *out, .role = role, .size = inode->size, .modified = inode->modified};
    program->number = inode->number;
    program->changed = inode->changed;
    memcpy(program->path, text, strlen(text) + 1);
    list_append(&programs, &program->link);
    return 0;
}

static int pin_with_loader(struct caller *caller, const char *text, unsigned role)
{
    struct file *file;
    struct elf elf;
    int err = pin(caller, text, role, &file);
    if (err || exec_parse(caller, file, &elf) || !*elf.interpreter)
        return err;
    /* Without its loader the program fails when it is run, as it would anyway. */
    err = pin(caller, elf.interpreter, ROLE_LOADER, &file);
    return err == -ENOMEM ? err : 0;
}

static int add_place(const char *pattern, unsigned role)
{
    struct place_rule *place = buffer_extend(&places, sizeof(*place));
    if (!place)
        return -ENOMEM;
    place->role = role | ROLE_LOADER;
    return path_glob_compile(&place->glob, pattern, &(struct error){0});
}

int programs_start(const struct oci_strings *layers, size_t layer_count, struct caller *caller,
                   struct error *error)
{
    started = clock_read(CLOCK_REALTIME);
    for (size_t layer = 0; layer < layer_count; layer++) {
        const struct oci_strings *paths = &layers[layer];
        all_layers |= ROLE_IN_LAYER(layer);
        for (size_t i = 0; i < paths->count; i++) {
            const char *place = program_place_of(paths->items[i]);
            int err = place ? add_place(place, ROLE_IN_LAYER(layer))
                            : pin_with_loader(caller, paths->items[i], ROLE_IN_LAYER(layer));
            if (err)
                return error_system(error, -err, "--allow-exec: %s, in the sandbox", paths->items[i]);
        }
    }
    return 0;
}

/* No guest can set a file's ctime, so that shows whether the snapshot has the file as it was at the start. */
void programs_find_again(struct caller *caller)
{
    list_for_each (program, &programs, struct program, link) {
        if (program->file->inode->fs->host_backed)
            continue;
        AUTO_PATH struct path path = {0};
        struct file *file = NULL;
        program->rewritten = walk(caller, &(struct location){NULL, program->path, WALK_FOLLOW}, &path) ||
                             dentry_refresh(caller, path.dentry) || !S_ISREG(path.dentry->inode->mode) ||
                             path.dentry->inode->number != program->number ||
                             inode_compare_times(path.dentry->inode->changed, program->changed) ||
                             vfs_open_path(caller, &path, O_RDONLY, &file);
        if (program->rewritten)
            continue;
        file_put(program->file);
        program->file = file;
    }
}

static bool refuse_unless(const struct caller *caller, const struct file *file, unsigned wanted)
{
    const struct inode *inode = file->inode;
    bool changed = false;
    unsigned roles = 0;
    list_for_each (program, &programs, struct program, link) {
        if (!is_same_file(program->file->inode, inode))
            continue;
        if (program->rewritten || program->size != inode->size ||
            inode_compare_times(program->modified, inode->modified))
            changed = true;
        else
            roles |= program->role;
    }
    if ((roles & wanted) == wanted)
        return false;
    AUTO_BUFFER struct buffer path = BUFFER_INIT(PLACE_MAX_BYTES);
    place_format((struct place){&file->path, NULL}, &path);
    buffer_for_each (place, &places, struct place_rule)
        if (!path.failed && *buffer_text(&path) == '/' &&
            path_glob_follow(&place->glob, path.data) == PATH_GLOB_MATCHED)
            roles |= place->role;
    if ((roles & wanted) == wanted)
        return false;
    /* Only a rule for its place would help with such a file. */
    changed |= time_from_timespec(inode->changed) > started;
    audit_refusal(caller, AUDIT_ALLOW_EXEC, AUDIT_RUN, path.data,
                  changed ? "it was made or changed after the job started" : NULL);
    return true;
}

bool programs_refuse(const struct caller *caller, const struct file *file)
{
    return all_layers && refuse_unless(caller, file, all_layers);
}

bool programs_refuse_loader(const struct caller *caller, const struct file *file)
{
    return all_layers && refuse_unless(caller, file, ROLE_LOADER);
}
