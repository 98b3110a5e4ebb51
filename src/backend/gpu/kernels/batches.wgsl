// The grid's third axis counts batches. Each has weights of its own, and its own rows of the input and the result.
//
// Under ROUTED a batch is one of the `limit` groups of tensor/routing.h, and view[0] has the first expert in the bound part
// of the weights, and how many that holds. Under READS_TOKENS the input is not yet in groups.

var<private> batch: u32;
var<private> batch_matrix: u32;

// Returns how many of the batch's rows to compute.
fn start_batch(group: vec3u) -> u32 {
    batch = select(0, group.z, BATCHED);
    batch_matrix = batch;
    if ROUTED {
        batch_matrix = (indices[batch] & 0xffff) - launch.view[0].x;
        return select(0, indices[batch] >> 16, batch_matrix < launch.view[0].y);
    }
    return row_count();
}

fn batch_row(row: u32) -> u32 {
    return batch * launch.most_rows + row;
}

fn input_row(row: u32) -> u32 {
    if READS_TOKENS {
        return indices[launch.limit + batch_row(row)];
    }
    return batch_row(row);
}
