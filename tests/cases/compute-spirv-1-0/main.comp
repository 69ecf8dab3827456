#version 450
layout(local_size_x = 5, local_size_y = 3, local_size_z = 3) in;
layout(binding = 0) buffer Result { uint result[]; };

struct Cell { bool is_odd; uvec3 id; mat2 turn; };
shared Cell cells[3][15];
shared uint group;
uint salt = 7;

uint digits(uvec3 id) { return id.x + 16 * id.y + 256 * id.z + salt++; }

void main() {
  uint index = gl_LocalInvocationIndex;
  cells[index / 15][index % 15] = Cell(index % 2 == 1, gl_LocalInvocationID, mat2(index, 1, 2, 3));
  if (index == 44) group = gl_WorkGroupID.x + gl_NumWorkGroups.x * gl_WorkGroupID.z;
  barrier();
  uint other = (index * 7 + 3) % 45, slot = 45 * group + index;
  Cell cell = cells[other / 15][other % 15];
  result[slot] = digits(gl_GlobalInvocationID);
  if (cell.is_odd) result[slot] += uint(cell.turn[0][index & 1]) << 24;
  result[slot] += digits(cell.id) << 12;
}
