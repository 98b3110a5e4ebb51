/* A bank is put together by copies from its object's slots. No graph then depends on where memories lie, and no array
 * holds those of all objects, which a small device could not bind. */
#include "sam2/bank.h"

#include <string.h>

static uint32_t most_memories(const pm_sam2_sizes *sizes, uint32_t prompts) {
    return prompts + sizes->memory_frames - 1;
}

static uint32_t most_pointers(const pm_sam2_sizes *sizes, uint32_t prompts) {
    return prompts + sizes->pointers - 1;
}

static uint32_t keys_of(const pm_sam2_sizes *sizes, uint32_t memories, uint32_t pointers) {
    return memories * sizes->cells + pointers * (sizes->width / sizes->memory_width);
}

uint32_t pm_sam2_bank_keys(const pm_sam2_sizes *sizes, size_t prompts) {
    uint32_t room = prompts <= 2 ? (uint32_t)prompts : PM_SAM2_BANK_PROMPTS;
    return keys_of(sizes, most_memories(sizes, room), most_pointers(sizes, room));
}

/* Of one object's pointers, and again of their positions. */
static uint32_t pointer_words(const pm_sam2_sizes *sizes) {
    return most_pointers(sizes, PM_SAM2_BANK_PROMPTS) * sizes->width;
}

static void write_pointer_position(const pm_sam2_network *network, uint64_t distance, float *position) {
    pm_sam2_write_pointer_position(network, (float)distance / (float)(network->sizes.pointers - 1), position);
}

/* `scratch` has room for one memory. */
static pumice_status write_tables(const pm_sam2_bank_parts *parts, pm_sam2_runner *runner, void *scratch,
                                  pumice_error *err) {
    const pm_sam2_sizes *sizes = &runner->network->sizes;
    for (uint32_t row = 0; row < sizes->memory_frames; row++) {
        pm_sam2_write_memory_positions(runner->network, row, scratch);
        PM_TRY(pm_sam2_write(runner, pm_sam2_part(&parts->positions, row, pm_sam2_memory_words(sizes)), scratch, err));
    }
    for (uint32_t cell = 0; cell < sizes->cells; cell++)
        ((uint32_t *)scratch)[cell] = cell;
    for (uint32_t i = 0; i < most_memories(sizes, PM_SAM2_BANK_PROMPTS); i++)
        PM_TRY(pm_sam2_write(runner, pm_sam2_part(&parts->cells, i, sizes->cells), scratch, err));
    for (size_t distance = 0; distance < sizes->pointers; distance++)
        write_pointer_position(runner->network, distance, parts->near_positions + distance * sizes->memory_width);
    return pm_sam2_wait(runner, err);
}

pumice_status pm_sam2_bank_parts_start(pm_sam2_bank_parts *parts, pm_sam2_runner *runner, pumice_error *err) {
    const pm_sam2_sizes *sizes = &runner->network->sizes;
    if (sizes->pointers < 2 || PM_MAX(sizes->memory_frames, sizes->pointers) > PM_SAM2_MOST_RECENT)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED,
                       "the model keeps %u memories and %u pointers; a tracker takes up to %d, and 2 pointers or more",
                       sizes->memory_frames, sizes->pointers, PM_SAM2_MOST_RECENT);
    PM_TRY(pm_sam2_block_create(runner, (uint64_t)sizes->memory_frames * pm_sam2_memory_words(sizes),
                                PUMICE_MEMORY_DEVICE, &parts->positions, err));
    PM_TRY(pm_sam2_block_create(runner, (uint64_t)most_memories(sizes, PM_SAM2_BANK_PROMPTS) * sizes->cells,
                                PUMICE_MEMORY_DEVICE, &parts->cells, err));
    PM_TRY(pm_sam2_block_create(runner, (uint64_t)PUMICE_MAX_OBJECTS * 2 * pointer_words(sizes), PUMICE_MEMORY_UPLOAD,
                                &parts->pointers, err));
    parts->near_positions = pm_alloc(sizes->pointers, sizes->memory_width * sizeof(float));
    void *scratch = parts->near_positions ? pm_alloc(pm_sam2_memory_words(sizes), sizeof(float)) : NULL;
    if (!scratch)
        return pm_fail_memory(err);
    pumice_status status = write_tables(parts, runner, scratch, err);
    pm_free(scratch);
    return status;
}

void pm_sam2_bank_parts_free(pm_sam2_bank_parts *parts) {
    pm_sam2_block_free(&parts->positions);
    pm_sam2_block_free(&parts->cells);
    pm_sam2_block_free(&parts->pointers);
    pm_free(parts->near_positions);
}

/* A keyframe or a recent frame that a bank may hold. */
typedef struct source {
    int64_t number;
    uint64_t gap;
    uint32_t index;
} source;

/* Sorted by rising gap. */
typedef struct nearest {
    source items[PM_SAM2_MOST_RECENT + 1];
    uint32_t count;
} nearest;

static void offer(nearest *list, uint32_t most, pm_sam2_moment moment, int64_t number, size_t index) {
    source added = {number, pm_sam2_gap(number, moment.number), (uint32_t)index};
    uint32_t place = list->count;
    for (; place > 0 && list->items[place - 1].gap > added.gap; place--)
        list->items[place] = list->items[place - 1];
    list->items[place] = added;
    list->count = PM_MIN(list->count + 1, most);
}

static nearest recent_behind(const pm_sam2_recent *recent, pm_sam2_moment moment) {
    nearest list = {0};
    for (uint32_t slot = 0; slot < recent->count; slot++)
        if (pm_sam2_is_behind(moment, recent->numbers[slot]))
            offer(&list, PM_SAM2_MOST_RECENT, moment, recent->numbers[slot], slot);
    return list;
}

typedef struct filler {
    const pm_sam2_bank_parts *parts;
    pm_sam2_runner *runner;
    const pm_sam2_sizes *sizes;
    pm_sam2_object *object;
    pm_sam2_moment moment;
    pm_sam2_bank_places places;
    nearest keyframes;
    uint64_t step; /* the gap to the nearest known frame behind, which counts as one frame however they are numbered */
    uint32_t memories, pointers;
    uint8_t rows[PM_SAM2_BANK_PROMPTS + PM_SAM2_MOST_RECENT]; /* the memories' temporal rows */
    uint64_t layout;                                          /* tells those rows from any others */
} filler;

/* In frames, and beyond that of the nearer frame before it. */
static uint64_t distance_of(const filler *f, source from, uint64_t nearer) {
    uint64_t rounded = from.gap / f->step + (from.gap % f->step > f->step / 2);
    return PM_MAX(rounded, nearer + 1);
}

static pumice_status add_memory(filler *f, pm_storage memory, uint32_t row, pumice_error *err) {
    f->rows[f->memories] = (uint8_t)row;
    return pm_sam2_copy(f->runner, pm_sam2_slice(f->places.memories, f->memories++ * memory.count, memory.count),
                        memory, err);
}

static bool is_wanted(const filler *f, uint64_t serial) {
    for (uint32_t i = 0; i < f->keyframes.count; i++)
        if (f->object->keyframes.items[f->keyframes.items[i].index].serial == serial)
            return true;
    return false;
}

static pumice_status add_keyframe_memory(filler *f, const pm_sam2_keyframe *keyframe, pumice_error *err) {
    uint64_t *resident = f->object->resident;
    uint32_t slot = 0;
    for (uint32_t i = 0; i < PM_SAM2_BANK_PROMPTS && resident[slot] != keyframe->serial; i++)
        if (resident[i] == keyframe->serial || is_wanted(f, resident[slot]))
            slot = i;
    pm_storage memory = pm_sam2_keyframe_slot(f->object, f->sizes, slot);
    if (resident[slot] != keyframe->serial) {
        resident[slot] = 0;
        PM_TRY(pm_sam2_write(f->runner, memory, keyframe->memory, err));
        resident[slot] = keyframe->serial;
    }
    return add_memory(f, memory, f->sizes->memory_frames - 1, err);
}

static pumice_status add_memories(filler *f, pumice_error *err) {
    for (uint32_t i = 0; i < f->keyframes.count; i++)
        PM_TRY(add_keyframe_memory(f, &f->object->keyframes.items[f->keyframes.items[i].index], err));
    f->layout = f->keyframes.count * ((uint64_t)1 << (uint64_t)PM_SAM2_MOST_RECENT);
    nearest recent = recent_behind(&f->object->recent_memories, f->moment);
    uint64_t distance = 0;
    for (uint32_t i = 0; i < recent.count; i++) {
        distance = distance_of(f, recent.items[i], distance);
        if (distance >= f->sizes->memory_frames)
            break;
        pm_storage memory = pm_sam2_recent_slot(f->object, f->sizes, recent.items[i].index);
        PM_TRY(add_memory(f, memory, (uint32_t)distance - 1, err));
        f->layout |= UINT64_C(1) << distance;
    }
    return PUMICE_OK;
}

/* While tracking goes on steadily, these are already in place. */
static pumice_status locate_memories(const filler *f, pumice_error *err) {
    if (*f->places.note == f->layout)
        return PUMICE_OK;
    *f->places.note = 0;
    uint32_t words = pm_sam2_memory_words(f->sizes), keys = keys_of(f->sizes, f->memories, 0);
    for (uint32_t i = 0; i < f->memories; i++)
        PM_TRY(pm_sam2_copy(f->runner, pm_sam2_slice(f->places.positions, i * words, words),
                            pm_sam2_part(&f->parts->positions, f->rows[i], words), err));
    PM_TRY(pm_sam2_copy(f->runner, f->places.cells, pm_sam2_part(&f->parts->cells, 0, keys), err));
    PM_TRY(pm_sam2_fill(f->runner, pm_sam2_slice(f->places.cells, keys, f->places.cells.count - keys), f->sizes->cells,
                        err));
    *f->places.note = f->layout;
    return PUMICE_OK;
}

static void stage_pointer(filler *f, float *staged, const float *pointer, uint64_t distance) {
    const pm_sam2_sizes *sizes = f->sizes;
    staged += (size_t)f->pointers++ * sizes->width;
    memcpy(staged, pointer, sizes->width * sizeof(float));
    /* The host's view of staging memory is slow to read, so a far pointer's position is made in the unused row 0. */
    bool is_near = distance < sizes->pointers;
    float *position = f->parts->near_positions + (is_near ? distance * sizes->memory_width : 0);
    if (!is_near)
        write_pointer_position(f->runner->network, distance, position);
    for (uint32_t column = 0; column < sizes->width; column += sizes->memory_width)
        memcpy(staged + pointer_words(sizes) + column, position, sizes->memory_width * sizeof(float));
}

static pumice_status add_pointers(filler *f, uint32_t place, const nearest *recent, pumice_error *err) {
    uint32_t room = pointer_words(f->sizes), first = 2 * place * room;
    float *staged = f->parts->pointers.host + first;
    for (uint32_t i = 0; i < f->keyframes.count; i++) {
        source from = f->keyframes.items[i];
        if (pm_sam2_is_behind(f->moment, from.number))
            stage_pointer(f, staged, f->object->keyframes.items[from.index].pointer, distance_of(f, from, 0));
    }
    uint64_t distance = 0;
    for (uint32_t i = 0; i < recent->count; i++) {
        distance = distance_of(f, recent->items[i], distance);
        if (distance >= f->sizes->pointers)
            break;
        stage_pointer(f, staged, f->object->pointers + (size_t)recent->items[i].index * f->sizes->width, distance);
    }
    uint32_t start = f->memories * pm_sam2_memory_words(f->sizes), words = f->pointers * f->sizes->width;
    pm_storage all = f->parts->pointers.storage;
    PM_TRY(pm_sam2_copy(f->runner, pm_sam2_slice(f->places.memories, start, words), pm_sam2_slice(all, first, words),
                        err));
    return pm_sam2_copy(f->runner, pm_sam2_slice(f->places.positions, start, words),
                        pm_sam2_slice(all, first + room, words), err);
}

pumice_status pm_sam2_fill_bank(const pm_sam2_bank_parts *parts, pm_sam2_runner *runner, const pm_sam2_decoder *decoder,
                                uint32_t place, pm_sam2_object *object, pm_sam2_moment moment, pumice_error *err) {
    filler f = {parts, runner, &runner->network->sizes, object, moment, pm_sam2_bank_of(decoder, place)};
    nearest recent = recent_behind(&object->recent_pointers, moment);
    f.step = recent.count > 0 ? recent.items[0].gap : UINT64_MAX;
    for (size_t i = 0; i < object->keyframes.count; i++) {
        int64_t number = object->keyframes.items[i].number;
        if (number != moment.number)
            offer(&f.keyframes, PM_SAM2_BANK_PROMPTS, moment, number, i);
        if (pm_sam2_is_behind(moment, number))
            f.step = PM_MIN(f.step, pm_sam2_gap(number, moment.number));
    }
    PM_TRY(add_memories(&f, err));
    PM_TRY(locate_memories(&f, err));
    PM_TRY(add_pointers(&f, place, &recent, err));
    return pm_sam2_fill(runner, f.places.count, keys_of(f.sizes, f.memories, f.pointers), err);
}
