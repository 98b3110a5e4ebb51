pumice_layer(wgsl
    SOURCES compiler.c lexer.c parser.c types.c constant.c builtins.c builder.c
            check_builtin.c check_call.c check_declaration.c check_expression.c check_program.c check_statement.c
            check_type.c
            emit_builtin.c emit_expression.c emit_function.c emit_memory.c emit_program.c emit_statement.c emit_type.c
            emit_zeros.c
    USES pumice_base dep::utf8proc)
